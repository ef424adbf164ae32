// Command rueidis is an application on rueidis, with its default options.
package main

import (
	"context"
	"log"
	"time"

	"github.com/redis/rueidis"

	"apps"
)

func main() {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: apps.Addrs()})
	if err != nil {
		log.Fatal(err)
	}
	apps.Library{
		Send: func(ctx context.Context, before []string, key string, after ...string) apps.Result {
			return client.Do(ctx, client.B().Arbitrary(before...).Keys(key).Args(after...).Build())
		},
		Read: func(ctx context.Context, key string) apps.Result {
			return client.DoCache(ctx, client.B().Get().Key(key).Cache(), time.Hour)
		},
	}.Serve()
}
