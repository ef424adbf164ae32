// Package endpoint is how one server is dialled: the URL, the certificates and the login.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/atomgate/atomgate/config"
)

// Dialer opens a connection to one server.
type Dialer func(ctx context.Context, network, addr string) (net.Conn, error)

// Target is where Redis is and how to get in.
type Target struct {
	// Dial may be replaced before its first use.
	Dial Dialer

	// Settings is the config's upstream section, and Timeout its timeout.
	Settings *config.Upstream
	Timeout  time.Duration
	// Seeds are the addresses that the config gives for Redis. With sentinels there are none.
	Seeds []string
	// DB is the database that clients start in.
	DB int

	network string
	login   *login
	// trust is nil without TLS.
	trust *trust
}

// NewTarget checks the upstream section of cfg, and the files that it names, without dialling.
func NewTarget(cfg *config.Config) (*Target, error) {
	where, err := parseURL(cmp.Or(cfg.Upstream.URL, "sentinel"))
	if err != nil {
		return nil, err
	}
	t := &Target{
		Settings: &cfg.Upstream, Timeout: time.Duration(cfg.Upstream.Timeout),
		Seeds: slices.Concat(where.seeds, cfg.Upstream.Seeds), network: where.network, DB: where.db,
	}
	t.Dial = t.dial
	if cfg.Upstream.Sentinel.Master != "" {
		if len(t.Seeds) > 1 {
			return nil, errors.New("upstream.sentinel cannot go with upstream.seeds or ?addr=, which name the nodes of a cluster")
		}
		t.Seeds = nil
	}
	if t.trust, err = newTrust(cfg, where.secure, t.Seeds); err != nil {
		return nil, err
	}
	t.login, err = newLogin(cfg, where)
	return t, err
}

func (t *Target) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	return t.DialAt(ctx, addr, addr)
}

// DialAt reaches the server that has the address addr at another, to which its name has led.
func (t *Target) DialAt(ctx context.Context, addr, at string) (net.Conn, error) {
	// The address chooses the network, since a cluster that is met on a Unix socket announces TCP.
	network := t.network
	if IsSocket(at) {
		network = "unix"
	}
	return redis.NewDialer(&redis.Options{TLSConfig: t.trust.configFor(addr)})(ctx, network, at)
}

// RedisOptions are for a go-redis client of one server, which never sends a command twice.
func RedisOptions(t *Target, addr string) *redis.Options { return options(t, addr, t.login.forRedis) }

// SentinelOptions are RedisOptions for a sentinel.
func SentinelOptions(t *Target, addr string) *redis.Options {
	return options(t, addr, t.login.forSentinels)
}

// options give up quickly, because a hung server must not delay the news of a promotion.
func options(t *Target, addr string, credentials func() (username, password string, err error)) *redis.Options {
	timeout := min(t.Timeout, 700*time.Millisecond)
	return &redis.Options{
		Addr: addr, Dialer: t.Dial, Protocol: 2, PoolSize: 1, MaxRetries: -1, DialerRetries: 1, DisableIdentity: true,
		DialTimeout: timeout, ReadTimeout: timeout, WriteTimeout: timeout, AuthEmptyPassword: true,
		MaintNotificationsConfig:   &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		CredentialsProviderContext: func(context.Context) (string, string, error) { return credentials() },
	}
}

// UsesTLS reports whether connections to Redis are encrypted.
func (t *Target) UsesTLS() bool { return t.trust != nil }
