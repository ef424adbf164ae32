// Command valkeygo is an application on valkey-go, with its default options.
package main

import (
	"context"
	"log"
	"time"

	"github.com/valkey-io/valkey-go"

	"apps"
)

func main() {
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: apps.Addrs()})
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
