package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/proxy"
)

// column is the width of the report's left side. Both sides fit in 80 characters.
const column = 40

type demoCmd struct{}

// Run starts a private sidecar on the configured upstream. The racy code is
// relayed through it as well, so that it runs the same on a cluster and on the embedded store.
func (demoCmd) Run(f *flags) error {
	cfg, err := demoConfig(f.source())
	if err != nil {
		return err
	}
	server, err := proxy.Start(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer server.Shutdown()

	d := &demo{id: "atomgate-demo-" + strings.ToLower(rand.Text()[:10])}
	// The sidecar answers within upstream.timeout, and says more than a timeout here would.
	d.redis = redis.NewClient(&redis.Options{Addr: server.Addr(), PoolSize: racers, MaxRetries: -1, ReadTimeout: -1})
	defer func() { _ = d.redis.Close() }()
	if err := d.redis.Exists(context.Background(), d.id).Err(); err != nil {
		return err
	}

	// Neither Ctrl-C nor a closed pipe may leave keys behind.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	d.ctx = ctx
	if cfg.Upstream.URL == config.Embedded {
		fmt.Println("Three races, run for real on the embedded in-memory store.")
	} else {
		fmt.Printf("Three races, run for real on your Redis.\nTheir keys contain %s, and are removed afterwards.\n", d.id)
	}
	return errors.Join(d.report(), d.cleanUp())
}

// demoConfig takes only the upstream from source: its users, layout and quotas would change the races.
func demoConfig(source config.Source) (*config.Config, error) {
	source.Listen, source.Admin = "127.0.0.1:0", config.AdminOff
	given, err := config.Load(source)
	if err != nil {
		return nil, err
	}
	source.File, source.Upstream = "", ""
	source.Audit = true
	cfg, err := config.Load(source)
	if err != nil {
		return nil, err
	}
	cfg.Upstream = given.Upstream
	for _, file := range []*string{&cfg.Upstream.PasswordFile, &cfg.Upstream.CA, &cfg.Upstream.Cert, &cfg.Upstream.Key, &cfg.Upstream.Sentinel.PasswordFile} {
		*file = given.Path(*file)
	}
	return cfg, nil
}

func (d *demo) report() error {
	sideBySide := func(left, right string) { fmt.Printf("   %-*s%s\n", column, left, right) }
	fmt.Println()
	sideBySide("THE USUAL WAY", "THROUGH ATOMGATE")
	for i, race := range []struct {
		title, racyCode, safeCode string
		racy, safe                func() (outcome, error)
	}{
		{fmt.Sprintf("A player who may spin %d times sends %d spins at once.", spinLimit, racers),
			"GET, check, SET", "TRYSPIN", d.racySpins, d.safeSpins},
		{fmt.Sprintf("%d players post their scores at once.", racers),
			"GET, edit the JSON, SET", "BOARD.ADD", d.racyBoard, d.safeBoard},
		{"A job outlives its lock, the next job takes it, and the first one unlocks.",
			"SET NX PX, later DEL", "LOCK.ACQUIRE, LOCK.RELEASE", d.racyLock, d.safeLock},
	} {
		racy, err := race.racy()
		if err != nil {
			return err
		}
		safe, err := race.safe()
		if err != nil {
			return err
		}
		fmt.Printf("\n%d. %s\n", i+1, race.title)
		sideBySide(race.racyCode, race.safeCode)
		sideBySide(racy.String(), safe.String())
		if !safe.right {
			return errors.New("the race was lost through atomgate too; does this Redis evict keys?")
		}
	}
	return nil
}

func (d *demo) cleanUp() error {
	keys := []string{"spins:" + d.id, "board:" + d.id, "lock:" + d.id}
	for _, suffix := range []string{"spins", "board", "lock", "lock#fence"} {
		keys = append(keys, "{"+d.id+"}:"+suffix)
	}
	if err := d.redis.Del(context.WithoutCancel(d.ctx), keys...).Err(); err != nil {
		return fmt.Errorf("the keys that contain %s could not be removed: %w", d.id, err)
	}
	return nil
}
