module apps

go 1.26.0

require (
	github.com/redis/rueidis v1.0.80
	github.com/valkey-io/valkey-go v1.0.80
)

require golang.org/x/sys v0.50.0 // indirect
