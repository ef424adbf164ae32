package upstream

import (
	"errors"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Errands gives work off the request path a go-redis client for the master of one key.
type Errands struct {
	up *Upstream

	mu     sync.Mutex
	addr   string
	client *redis.Client
}

// NewErrands returns one that must be closed.
func (u *Upstream) NewErrands() *Errands { return &Errands{up: u} }

// Run does one errand at a time. The client never sends a command twice.
func (e *Errands) Run(key string, errand func(*redis.Client) error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	addr := e.up.Owner([]byte(key))
	if addr == "" {
		return errors.New(e.up.Trouble())
	}
	if addr != e.addr {
		e.hangUp()
		target := e.up.target
		options := target.controlOptions(addr, target.login.forRedis)
		options.DB = target.db
		options.ReadTimeout, options.WriteTimeout = target.timeout, target.timeout
		options.ContextTimeoutEnabled = true
		e.addr, e.client = addr, redis.NewClient(options)
	}
	err := errand(e.client)
	if err == nil {
		return nil
	}
	// The same name may now lead to another server.
	e.hangUp()
	return errors.New(e.up.forClients(plain(err)))
}

func (e *Errands) hangUp() {
	if e.client != nil {
		_ = e.client.Close()
	}
	e.addr, e.client = "", nil
}

// Close ends the connection.
func (e *Errands) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hangUp()
}
