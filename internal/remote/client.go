// Package remote talks to a running sidecar, for the binary's subcommands.
package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Client makes one call at a time, and never resends by itself.
type Client struct {
	options redis.Options
	redis   *redis.Client // nil until a call needs it
}

// New connects at the first call.
func New(url string) (*Client, error) {
	options, err := redis.ParseURL(url)
	if err != nil { // The error would show the password.
		return nil, errors.New("--url must be the sidecar's, as redis://[USER:PASSWORD@]HOST:PORT, rediss://... or unix:///PATH")
	}
	options.Protocol = 2
	options.ReadTimeout = -1
	options.MaxRetries = -1
	options.DialerRetries = 1
	return &Client{options: *options}, nil
}

// Do gives up when ctx ends.
func (c *Client) Do(ctx context.Context, words ...string) *redis.Cmd {
	if c.redis == nil {
		options := c.options
		c.redis = redis.NewClient(&options)
	}
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
	}
	// Only a close ends a read of go-redis at once.
	client := c.redis
	inTime := context.AfterFunc(ctx, func() { _ = client.Close() })
	reply := client.Do(ctx, args...)
	late := !inTime()
	unanswered := reply.Err() != nil && !isReply(reply.Err())
	if late && unanswered {
		reply.SetErr(errors.New("no reply in time"))
	}
	// A pool whose dials have failed would try only once a second.
	if late || unanswered {
		c.Close()
	}
	return reply
}

// Close ends the connection. A later call makes a new one.
func (c *Client) Close() {
	if c.redis != nil {
		_ = c.redis.Close()
		c.redis = nil
	}
}

// Explain adds to a call's error where it came from, and what may mend it.
func (c *Client) Explain(err error) error {
	switch {
	case redis.IsAuthError(err):
		return fmt.Errorf("%w (give a user as --url redis://USER:PASSWORD@%s)", err, c.options.Addr)
	case redis.HasErrorPrefix(err, "unknown command"):
		// Only the start is shown, since the rest repeats the arguments, and so a token.
		refusal, _, _ := strings.Cut(err.Error(), ", with args")
		return fmt.Errorf("%s must be a sidecar of this release, and not Redis: %s", c.options.Addr, refusal)
	}
	return fmt.Errorf("the sidecar at %s: %w", c.options.Addr, err)
}

var outageWords = []string{"UNAVAILABLE", "UNCERTAIN", "BUSY", "LOADING", "CLUSTERDOWN", "MASTERDOWN", "READONLY", "TRYAGAIN", "NOREPLICAS"}

// IsOutage reports an error that may pass by itself, unlike a refusal of the call.
func IsOutage(err error) bool {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return err != nil
	}
	word, _, _ := strings.Cut(reply.Error(), " ")
	return slices.Contains(outageWords, word) || redis.IsMaxClientsError(err)
}

func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
