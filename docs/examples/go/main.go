// This example spins, fills a board and takes a lock with go-redis.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"
)

func main() {
	ctx := context.Background()
	gate := redis.NewClient(must(redis.ParseURL(cmp.Or(os.Getenv("ATOMGATE_URL"), "redis://127.0.0.1:6380"))))

	if must(gate.Do(ctx, "TRYSPIN", "asha", "ID", rand.Text()).Bool()) {
		fmt.Println("spin allowed")
	} else {
		fmt.Println("spin denied")
	}

	must(gate.Do(ctx, "BOARD.ADD", "arcade", "asha", 170, "ravi", 90).Int())
	for _, entry := range must(gate.Do(ctx, "BOARD.TOP", "arcade", 3).Slice()) {
		fmt.Println(entry.([]any)...)
	}

	token := rand.Text()
	fence, err := gate.Do(ctx, "LOCK.ACQUIRE", "payout", token, "30s").Int64()
	if errors.Is(err, redis.Nil) {
		fmt.Println("lock busy")
		return
	}
	fmt.Println("fence", must(fence, err))
	must(gate.Do(ctx, "LOCK.RELEASE", "payout", token).Int())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
