// Command goredis is an application on go-redis's cluster client.
package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
)

func main() {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{net.JoinHostPort(os.Getenv("APP_HOST"), os.Getenv("APP_PORT"))}})
	verbs := map[string]func(context.Context, *redis.ClusterClient, string) (string, error){"job": job, "own": own}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		verb, argument, _ := strings.Cut(lines.Text(), " ")
		if value, err := verbs[verb](context.Background(), client, argument); err != nil {
			fmt.Printf("error %q\n", err)
		} else {
			fmt.Println("ok", value)
		}
	}
}

func job(ctx context.Context, client *redis.ClusterClient, key string) (string, error) {
	_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, suffix := range []string{"a", "b", "c"} {
			pipe.HSet(ctx, key+suffix, "field", suffix)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return key, client.Watch(ctx, func(tx *redis.Tx) error {
		_, err := tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(ctx, key).Err() })
		return err
	}, key)
}

func own(ctx context.Context, client *redis.ClusterClient, name string) (string, error) {
	spin := client.Do(ctx, "TRYSPIN", name)
	take, err := client.Do(ctx, "QUOTA.TAKE", "spins", name).Slice()
	if err != nil {
		return "", err
	}
	added := client.Do(ctx, "BOARD.ADD", "game", name, 120)
	rank := client.Do(ctx, "BOARD.RANK", "game", name)
	released := client.Do(ctx, "LOCK.RELEASE", "report", name)
	return fmt.Sprint(spin.Val(), take[0], added.Val(), rank.Val(), released.Val()), nil
}
