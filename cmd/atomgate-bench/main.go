// Atomgate-bench compares the sidecar with talking to Redis directly, and with
// twemproxy where it is installed, and prints Markdown tables.
//
// # Method
//
// Each scenario starts its own Redis, sidecar and twemproxy on loopback, with
// no persistence and the sidecar's shipped defaults. They share the machine's
// cores with the load generator, so a proxy's CPU counts against it.
//
// The sides of a scenario do the same job on the same Redis, with the same
// number of requests, keys, clients and pipeline depth. The sidecar gets its own
// command. The direct and twemproxy sides get what an application would write:
// one plain command if there is one, or else EVALSHA of a short script in lua/.
//
// After a warm-up, each round runs every side once, from the same stored state,
// and each round begins with a different side. A figure is the median over the
// rounds, and a ratio the median of theirs. After every run the stored data is
// checked: exactly where the requests decide it, and to six standard deviations
// where it depends on which random keys were drawn. A wrong count or an error
// reply fails the scenario and the program.
//
// The load comes from redis-benchmark, with one thread: with more, it rounds a
// run's time up to 250 ms. Its cluster mode has threads, so the direct side of
// a cluster is one process for each master, timed by the slowest. Its latencies
// come in steps of 8 µs, too coarse for a single client, which this program
// therefore times itself on a blocking socket. At a depth above 1, a latency is
// that of a pipeline's first reply.
//
// This program is the load generator of llm, whose request is one take, or on the
// direct side the five commands that stand for it. It runs no release or twemproxy.
//
// It is also the load generator of the timed scenarios: a run lasts a fixed time,
// every reply is checked, and a latency is that of a pipeline's last reply. They
// run no twemproxy. All but board-top-depth-1 put a delaying relay before Redis,
// for the direct side too, and run no release. The memory scenarios have the same
// relay at 1 ms, a new sidecar for each run, and the worst of at most three runs
// as their figure. They run no release or twemproxy.
//
// Redis's CPU is user and system time from INFO, over all masters. A proxy's
// memory is its peak resident set since the scenario began, known on Linux only.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/atomgate/atomgate/internal/launch"
)

type options struct {
	Sidecar string  `placeholder:"PATH" help:"The atomgate binary. Without it only the other sides run."`
	Release string  `placeholder:"PATH|COMMIT" help:"A released binary, or a commit to build, to run beside each sidecar side."`
	Server  string  `placeholder:"PATH" help:"The Redis or Valkey server to run. Default redis-server."`
	Only    string  `placeholder:"REGEX" help:"Run only the scenarios whose names match."`
	Runs    int     `default:"5" help:"Measured runs of each side."`
	Scale   float64 `default:"1" help:"Multiply the request counts, and the times of timed runs, by this."`
	Chart   string  `placeholder:"FILE" help:"Write an SVG chart of the throughput ratios."`
}

// bench is what every scenario needs. A program that is absent has no path.
type bench struct {
	options
	generator string
	release   string
	twemproxy string
	progress  io.Writer
}

// experiment is anything that --only can select.
type experiment struct {
	name string
	run  func(context.Context, *bench) (outcome, error)
}

func main() {
	var opts options
	cli := kong.Parse(&opts, kong.Name("atomgate-bench"),
		kong.Description("Compare atomgate with direct Redis and twemproxy, on servers of its own."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, opts, os.Stdout, os.Stderr)
	stop()
	cli.FatalIfErrorf(err)
}

func run(ctx context.Context, opts options, out, progress io.Writer) error {
	chosen, err := choose(opts.Only)
	if err != nil {
		return err
	}
	b, err := newBench(opts, progress)
	if err != nil {
		return err
	}
	if opts.Release != "" {
		dir, err := os.MkdirTemp("", "atomgate-release-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		if b.release, err = releaseBinary(opts.Release, dir); err != nil {
			return fmt.Errorf("--release: %w", err)
		}
	}
	setting, err := b.setting()
	if err != nil {
		return err
	}

	var outcomes []outcome
	var failures []error
	for i, e := range chosen {
		b.logf("[%d/%d] %s", i+1, len(chosen), e.name)
		o, err := e.run(ctx, b)
		if ctx.Err() != nil {
			failures = append(failures, errors.New("interrupted"))
			break
		}
		if err != nil {
			b.logf("  failed: %v", err)
			failures = append(failures, fmt.Errorf("%s: %w", e.name, err))
			o = outcome{failed: true}
		}
		o.name = e.name
		outcomes = append(outcomes, o)
	}

	_, err = io.WriteString(out, report(setting, outcomes))
	failures = append(failures, err)
	if opts.Chart != "" {
		failures = append(failures, os.WriteFile(opts.Chart, []byte(chart(outcomes)), 0o644))
	}
	return errors.Join(failures...)
}

func choose(only string) ([]experiment, error) {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	var all []experiment
	for _, s := range scenarios() {
		all = append(all, experiment{s.name, s.run})
	}
	all = append(all, experiment{"llm", llm})
	for _, s := range timedScenarios() {
		all = append(all, experiment{s.name, s.run})
	}
	for _, s := range burdens() {
		all = append(all, experiment{s.name, s.run})
	}
	all = append(all, experiment{"lock-handoff", lockHandoff}, experiment{"lock-waiting", lockWaiting}, experiment{"idle-connections", idleConnections})

	var chosen []experiment
	var names []string
	for _, e := range all {
		names = append(names, e.name)
		if pattern.MatchString(e.name) {
			chosen = append(chosen, e)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("--only matches none of %v", names)
	}
	return chosen, nil
}

func newBench(opts options, progress io.Writer) (*bench, error) {
	if opts.Runs < 1 || opts.Runs > 100 {
		return nil, errors.New("--runs must be from 1 to 100")
	}
	if inRange := opts.Scale > 0 && opts.Scale <= 100; !inRange {
		return nil, errors.New("--scale must be above 0, and at most 100")
	}
	if opts.Server != "" {
		if err := os.Setenv(launch.BinaryVariable, opts.Server); err != nil {
			return nil, err
		}
	}
	b := &bench{options: opts, progress: progress}
	var err error
	if b.generator, err = exec.LookPath("redis-benchmark"); err != nil {
		return nil, err
	}
	if opts.Sidecar == "" {
		b.logf("no --sidecar: its sides are left out")
	} else if b.Sidecar, err = exec.LookPath(opts.Sidecar); err != nil {
		return nil, fmt.Errorf("--sidecar: %w", err)
	}
	// Debian installs it outside an ordinary user's PATH.
	for _, name := range []string{"nutcracker", "/usr/sbin/nutcracker"} {
		if b.twemproxy, err = exec.LookPath(name); err == nil {
			return b, nil
		}
	}
	b.twemproxy = ""
	b.logf("nutcracker is not installed: the twemproxy sides are left out")
	return b, nil
}

// program returns the path of the proxy that a side goes through.
func (b *bench) program(via string) string {
	return map[string]string{sidecar: b.Sidecar, release: b.release, twemproxy: b.twemproxy}[via]
}

// interleave warms each side up with a tenth of a run, and then fills in its samples. Each round begins with another side.
func (b *bench) interleave(rows []row, measure func(side string, share float64) (sample, error)) error {
	for _, each := range rows {
		if _, err := measure(each.side, 0.1); err != nil {
			return fmt.Errorf("%s, warming up: %w", each.side, err)
		}
	}
	for round := range b.Runs {
		for turn := range rows {
			current := &rows[(round+turn)%len(rows)]
			got, err := measure(current.side, 1)
			if err != nil {
				return fmt.Errorf("%s: %w", current.side, err)
			}
			b.logRun(round, current.side, got)
			current.samples = append(current.samples, got)
		}
	}
	return nil
}

func (b *bench) logRun(round int, side string, got sample) {
	b.logf("  run %d/%d  %-26s %9s a second", round+1, b.Runs, side, grouped(got[throughput]))
}

func (b *bench) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(b.progress, format+"\n", args...)
}
