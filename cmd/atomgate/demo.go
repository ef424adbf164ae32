package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/proxy"
)

type demoCmd struct{}

// Run starts a private sidecar on the configured upstream. The racy code is
// relayed through it as well, so that it runs the same on a cluster and on the embedded store.
func (demoCmd) Run(f *flags) error {
	source := f.source()
	source.Listen, source.Admin = "127.0.0.1:0", config.AdminOff
	given, err := config.Load(source)
	if err != nil {
		return err
	}
	// Only the upstream is taken from the config: its users, layout and quotas would change the races.
	source.File, source.Upstream, source.Audit = "", "", true
	cfg, err := config.Load(source)
	if err != nil {
		return err
	}
	cfg.Upstream = given.Upstream
	for _, file := range []*string{&cfg.Upstream.PasswordFile, &cfg.Upstream.CA, &cfg.Upstream.Cert, &cfg.Upstream.Key, &cfg.Upstream.Sentinel.PasswordFile} {
		*file = given.Path(*file)
	}
	server, err := proxy.Start(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer server.Shutdown()

	d := &demo{ctx: context.Background(), id: "atomgate-demo-" + strings.ToLower(rand.Text()[:10])}
	d.redis = redis.NewClient(&redis.Options{Addr: server.Addr(), PoolSize: racers, MaxRetries: -1})
	defer func() { _ = d.redis.Close() }()
	if err := d.redis.Exists(d.ctx, d.id).Err(); err != nil {
		return err
	}
	defer d.cleanUp()

	where := "your Redis, with keys that contain " + d.id + " and are removed afterwards"
	if cfg.Upstream.URL == config.Embedded {
		where = "the embedded in-memory store"
	}
	fmt.Printf("Three races, run for real on %s.\n\n", where)
	return d.print()
}

func (d *demo) print() error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "RACE\tTHE USUAL WAY\tTHROUGH ATOMGATE")
	for _, race := range []struct {
		title, racyCode, safeCode string
		racy, safe                func() (string, error)
	}{
		{fmt.Sprintf("%d spins at once, limit 5", racers), "GET, then SET", "TRYSPIN", d.racySpins, d.safeSpins},
		{fmt.Sprintf("%d scores at once", racers), "GET, edit the JSON, SET", "BOARD.ADD", d.racyBoard, d.safeBoard},
		{"a job outlives its lock", "SET NX PX, later DEL", "LOCK.ACQUIRE, LOCK.RELEASE", d.racyLock, d.safeLock},
	} {
		racy, err := race.racy()
		if err != nil {
			return err
		}
		safe, err := race.safe()
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintf(table, "\t\t\n%s\t%s\t%s\n\t-> %s\t-> %s\n", race.title, race.racyCode, race.safeCode, racy, safe)
	}
	return table.Flush()
}

func (d *demo) cleanUp() {
	keys := []string{"spins:" + d.id, "board:" + d.id, "lock:" + d.id}
	for _, suffix := range []string{"spins", "board", "lock", "lock#fence"} {
		keys = append(keys, "{"+d.id+"}:"+suffix)
	}
	if err := d.redis.Del(d.ctx, keys...).Err(); err != nil {
		fmt.Fprintf(os.Stderr, "could not remove the keys that contain %s: %v\n", d.id, err)
	}
}
