// Package apps has what the programs on rueidis and on its fork valkey-go share.
package apps

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"time"
)

// Result is a reply of either library.
type Result interface {
	AsInt64() (int64, error)
	AsIntSlice() ([]int64, error)
}

// Library is a client of either.
type Library struct {
	// Send sends the words before a command's key, the key, and the words after it.
	Send func(ctx context.Context, before []string, key string, after ...string) Result
	// Read gets a key through the client-side cache.
	Read func(ctx context.Context, key string) Result
}

// Addrs has the server's address.
func Addrs() []string {
	return []string{net.JoinHostPort(os.Getenv("APP_HOST"), os.Getenv("APP_PORT"))}
}

// Serve answers the requests on standard input.
func (l Library) Serve() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		verb, argument, _ := strings.Cut(lines.Text(), " ")
		ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
		values, err := l.do(ctx, verb, argument)
		cancel()
		if err != nil {
			fmt.Printf("error %q\n", err)
		} else {
			fmt.Println("ok", strings.Trim(fmt.Sprint(values), "[]"))
		}
	}
}

func (l Library) do(ctx context.Context, verb, name string) ([]int64, error) {
	switch verb {
	case "job":
		return firsts(l.Send(ctx, []string{"INCR"}, name))
	case "begin":
		go l.Send(context.Background(), []string{"INCR"}, name)
		return nil, nil
	case "read":
		return firsts(l.Read(ctx, name))
	}
	return firsts(
		l.Send(ctx, []string{"TRYSPIN"}, name),
		l.Send(ctx, []string{"QUOTA.TAKE", "spins"}, name),
		l.Send(ctx, []string{"BOARD.ADD"}, "game", name, "120"),
		l.Send(ctx, []string{"BOARD.RANK"}, "game", name),
		l.Send(ctx, []string{"LOCK.RELEASE"}, "report", name),
	)
}

// firsts returns each result's integer, or the first of its list.
func firsts(results ...Result) (values []int64, err error) {
	for _, result := range results {
		if list, err := result.AsIntSlice(); err == nil {
			values = append(values, list[0])
			continue
		}
		value, err := result.AsInt64()
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}
