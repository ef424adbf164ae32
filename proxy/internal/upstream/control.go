package upstream

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
)

// ControlClient gives work off the request path a go-redis client for the master of one key.
type ControlClient struct {
	up *Upstream

	mu sync.Mutex
	// client is a *redis.Client. If a field or method named that type, each package that imports this one would take seconds to compile.
	client io.Closer
	// life is that of the master that client leads to.
	life context.Context
}

// NewControlClient returns one that must be closed.
func (u *Upstream) NewControlClient() *ControlClient { return &ControlClient{up: u} }

// Control does one task at a time. The client never sends a command twice.
func Control(c *ControlClient, key string, task func(*redis.Client) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.up.Topology.Map().OwnerOf([]byte(key))
	if m == nil {
		return errors.New(c.up.Trouble())
	}
	if life := m.Life(); life != c.life {
		c.hangUp()
		target := c.up.common.Target
		options := endpoint.RedisOptions(target, m.Addr)
		options.Dialer = m.Connect
		options.DB = target.DB
		options.ReadTimeout, options.WriteTimeout = target.Timeout, target.Timeout
		options.ContextTimeoutEnabled = true
		c.life, c.client = life, redis.NewClient(options)
	}
	err := task(c.client.(*redis.Client))
	if err == nil {
		return nil
	}
	// The same address may now lead to another server.
	c.hangUp()
	return errors.New(c.up.forClients(endpoint.Plain(err)))
}

func (c *ControlClient) hangUp() {
	if c.client != nil {
		_ = c.client.Close()
	}
	c.life, c.client = nil, nil
}

// Close ends the connection.
func (c *ControlClient) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hangUp()
}
