// Command atomgate is a Redis-protocol sidecar that makes safe patterns single commands.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/version"
	"github.com/atomgate/atomgate/proxy"
)

// flags beat the environment, which beats the file.
type flags struct {
	Config         string `placeholder:"FILE" env:"ATOMGATE_CONFIG" help:"YAML config file."`
	Listen         string `placeholder:"ADDR" env:"ATOMGATE_LISTEN" help:"Where clients connect: HOST:PORT or unix:PATH. Default 127.0.0.1:6380."`
	Upstream       string `placeholder:"URL" env:"ATOMGATE_UPSTREAM" help:"Redis, as redis://HOST:PORT or rediss://...; a cluster is detected. Without this or a config file, the embedded in-memory store. A password can also be given as ATOMGATE_UPSTREAM_PASSWORD."`
	Admin          string `placeholder:"ADDR" env:"ATOMGATE_ADMIN" help:"Where metrics, health checks and the status page are served, or off. Default 127.0.0.1:9380."`
	Audit          bool   `env:"ATOMGATE_AUDIT" help:"Make every policy rule warn instead of deny."`
	DropIn         bool   `env:"ATOMGATE_DROP_IN" help:"Look like Redis itself, in failures and as a cluster, to applications that do not know of the sidecar."`
	AllowAnonymous bool   `env:"ATOMGATE_ALLOW_ANONYMOUS" help:"Allow a listener other than loopback without users."`
}

func (f *flags) source() config.Source {
	return config.Source{
		File: f.Config, Listen: f.Listen, Admin: f.Admin, Upstream: f.Upstream, Audit: f.Audit, DropIn: f.DropIn, AllowAnonymous: f.AllowAnonymous,
		// No flag carries these, because any user of the machine can read a process's arguments.
		Password:         os.Getenv("ATOMGATE_UPSTREAM_PASSWORD"),
		SentinelPassword: os.Getenv("ATOMGATE_SENTINEL_PASSWORD"),
	}
}

// sidecarFlag is for the subcommands that are clients of a running sidecar.
type sidecarFlag struct {
	URL string `placeholder:"URL" env:"ATOMGATE_URL" default:"redis://127.0.0.1:6380" help:"The sidecar, as redis://[USER:PASSWORD@]HOST:PORT. Default redis://127.0.0.1:6380."`
}

type (
	serveCmd   struct{}
	checkCmd   struct{}
	versionCmd struct{}
)

func main() {
	var cli struct {
		Flags       flags            `embed:""`
		VersionFlag kong.VersionFlag `name:"version" hidden:""`

		Serve   serveCmd   `cmd:"" default:"1" help:"Run the sidecar. This is the default."`
		Check   checkCmd   `cmd:"" help:"Check the config or the upstream's URL, without Redis."`
		Report  reportCmd  `cmd:"" help:"Print a running sidecar's findings, or a baseline to enforce from."`
		Run     runCmd     `cmd:"" help:"Run a command under a lock, or once among many hosts."`
		Holds   holdsCmd   `cmd:"" help:"List who holds locks, semaphores and once-records."`
		Health  healthCmd  `cmd:"" help:"Ask a running sidecar's admin listener, and exit 0 or 1."`
		Demo    demoCmd    `cmd:"" help:"Run three races the usual way and through the sidecar."`
		Version versionCmd `cmd:"" help:"Print the version."`
	}
	// Compose passes a variable that has no value as an empty one, which kong refuses for a switch.
	for _, name := range []string{"ATOMGATE_AUDIT", "ATOMGATE_DROP_IN", "ATOMGATE_ALLOW_ANONYMOUS"} {
		if os.Getenv(name) == "" {
			_ = os.Unsetenv(name)
		}
	}
	logging.Disable() // The sidecar logs outages itself, once each.
	ctx := kong.Parse(&cli, kong.Name("atomgate"), kong.Vars{"version": versionLine()},
		kong.Description("A Redis sidecar that makes quotas, leaderboards and locks single safe commands."))
	// An unset shell variable must not quietly put an application on the in-memory store.
	for _, given := range ctx.Path {
		if given.Flag != nil && ctx.Value(given).String() == "" {
			ctx.Fatalf("--%s is empty", given.Flag.Name)
		}
	}
	ctx.FatalIfErrorf(ctx.Run(&cli.Flags))
}

func (serveCmd) Run(f *flags) error {
	cfg, err := config.Load(f.source())
	if err != nil {
		return err
	}
	defer tuneRuntime()()
	// Ctrl-C also ends a program that reads the log, and the next line logged must not cut the drain short.
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	server, err := proxy.Start(cfg, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if err != nil {
		return err
	}
	debug.SetMemoryLimit(min(server.MemoryLimit(), math.MaxInt64-heapFloor) + heapFloor) // Go counts the floor, which takes no memory.
	for <-signals == syscall.SIGHUP {
		_ = server.Reload() // It logs its own error.
	}
	signal.Reset(syscall.SIGINT) // A second Ctrl-C ends the process at once.
	server.Shutdown()
	return nil
}

func (checkCmd) Run(f *flags) error {
	if f.Config == "" && f.Upstream == "" {
		return errors.New("check needs --config FILE or --upstream URL")
	}
	cfg, err := config.Load(f.source())
	if err == nil {
		err = proxy.Check(cfg)
	}
	if err != nil {
		return err
	}
	checked := cmp.Or(f.Config, "upstream") // The URL may hold a password.
	for _, warning := range proxy.Warnings(cfg) {
		fmt.Fprintln(os.Stderr, checked+": warning: "+warning)
	}
	fmt.Println(checked + ": ok")
	return nil
}

func (versionCmd) Run() error {
	_, err := fmt.Println(versionLine())
	return err
}

func versionLine() string { return "atomgate " + version.String() }
