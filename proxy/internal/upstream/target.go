package upstream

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
	// Dial may be replaced before New.
	Dial Dialer

	cfg     *config.Config
	timeout time.Duration
	// seeds are the addresses that the config gives for Redis. With sentinels there are none.
	seeds   []string
	network string
	db      int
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
		cfg: cfg, timeout: time.Duration(cfg.Upstream.Timeout),
		seeds: slices.Concat(where.seeds, cfg.Upstream.Seeds), network: where.network, db: where.db,
	}
	t.Dial = t.dial
	if cfg.Upstream.Sentinel.Master != "" {
		if len(t.seeds) > 1 {
			return nil, errors.New("upstream.sentinel cannot go with upstream.seeds or ?addr=, which name the nodes of a cluster")
		}
		t.seeds = nil
	}
	if t.trust, err = newTrust(cfg, where.secure, t.seeds); err != nil {
		return nil, err
	}
	t.login, err = newLogin(cfg, where)
	return t, err
}

// dial chooses the network by the address, since a cluster that is met on a Unix socket announces TCP.
func (t *Target) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	network := t.network
	if isSocket(addr) {
		network = "unix"
	}
	return redis.NewDialer(&redis.Options{TLSConfig: t.trust.configFor(addr)})(ctx, network, addr)
}

// DB is the database that clients start in.
func (t *Target) DB() int { return t.db }

// controlOptions are for a go-redis client that asks where the masters are. It
// gives up quickly, because a hung server must not delay the news of a promotion.
func (t *Target) controlOptions(addr string, credentials func() (username, password string, err error)) *redis.Options {
	timeout := min(t.timeout, 700*time.Millisecond)
	return &redis.Options{
		Addr: addr, Dialer: t.Dial, Protocol: 2, PoolSize: 1, MaxRetries: -1, DialerRetries: 1, DisableIdentity: true,
		DialTimeout: timeout, ReadTimeout: timeout, WriteTimeout: timeout, AuthEmptyPassword: true,
		MaintNotificationsConfig:   &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		CredentialsProviderContext: func(context.Context) (string, string, error) { return credentials() },
	}
}
