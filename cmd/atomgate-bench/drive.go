package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
)

// runTimeout bounds a run at scale 1: a load generator waits for ever on a silent server.
const runTimeout = time.Minute

func (b *bench) withinRunTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := time.Duration(float64(runTimeout) * max(1, b.Scale))
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("the run did not end in %v", limit))
}

// drive runs the workloads at once. Of several, the throughput is all requests
// in the slowest one's time, p50 is the mean, and p99 is the worst.
func (b *bench) drive(ctx context.Context, loads []workload) (sample, error) {
	ctx, cancel := b.withinRunTimeout(ctx)
	defer cancel()
	if w := loads[0]; len(loads) == 1 && w.clients == 1 && w.depth == 1 {
		return driveAlone(ctx, w)
	}

	parts, errs := make([]sample, len(loads)), make([]error, len(loads))
	var generators sync.WaitGroup
	for i, w := range loads {
		generators.Go(func() { parts[i], errs[i] = b.generate(ctx, w) })
	}
	generators.Wait()
	if err := errors.Join(errs...); err != nil {
		return sample{}, err
	}

	var whole sample
	var requests, seconds float64
	for i, part := range parts {
		requests += float64(loads[i].requests)
		seconds = max(seconds, float64(loads[i].requests)/part[throughput])
		whole[medianLatency] += part[medianLatency] / float64(len(parts))
		whole[tailLatency] = max(whole[tailLatency], part[tailLatency])
	}
	// A run of a few requests can end within redis-benchmark's unit of time.
	whole[throughput] = requests / max(seconds, 0.001)
	return whole, nil
}

func (b *bench) generate(ctx context.Context, w workload) (sample, error) {
	host, port, err := net.SplitHostPort(w.addr)
	if err != nil {
		return sample{}, err
	}
	cmd := exec.CommandContext(ctx, b.generator, slices.Concat([]string{
		"-h", host, "-p", port, "--csv",
		"-c", strconv.Itoa(w.clients), "-P", strconv.Itoa(w.depth),
		"-n", strconv.Itoa(w.requests), "-r", strconv.Itoa(w.keys),
	}, w.args)...)
	var out, complaints bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &complaints
	process, err := launch.Start(cmd)
	if err != nil {
		return sample{}, err
	}
	if err := process.Wait(); err != nil {
		return sample{}, fmt.Errorf("redis-benchmark: %w: %.500s", errors.Join(ctx.Err(), err), complaints.String()+out.String())
	}
	return parseCSV(out.String())
}

func parseCSV(output string) (sample, error) {
	// Some versions print warnings before the table.
	table := output[max(0, strings.Index(output, `"test"`)):]
	records, err := csv.NewReader(strings.NewReader(table)).ReadAll()
	if err != nil || len(records) != 2 {
		return sample{}, fmt.Errorf("redis-benchmark printed %.500q, want a header and one row", output)
	}
	var s sample
	for m, column := range map[metric]string{throughput: "rps", medianLatency: "p50_latency_ms", tailLatency: "p99_latency_ms"} {
		i := slices.Index(records[0], column)
		if i < 0 {
			return sample{}, fmt.Errorf("redis-benchmark printed no %s", column)
		}
		if s[m], err = strconv.ParseFloat(records[1][i], 64); err != nil {
			return sample{}, fmt.Errorf("redis-benchmark's %s: %w", column, err)
		}
	}
	return s, nil
}

// driveAlone is one client that waits for each reply, which must be an integer.
func driveAlone(ctx context.Context, w workload) (sample, error) {
	frames := make([][]byte, w.requests)
	for i := range frames {
		args := slices.Clone(w.args)
		for j := range args {
			args[j] = strings.ReplaceAll(args[j], random, fmt.Sprintf("%012d", rand.IntN(w.keys)))
		}
		frames[i] = encode(args...)
	}
	c, err := dialBlocking(w.addr)
	if err != nil {
		return sample{}, err
	}
	defer c.close()

	latencies := make([]float64, len(frames))
	began := time.Now()
	for i, frame := range frames {
		if err := ctx.Err(); err != nil {
			return sample{}, err
		}
		sent := time.Now()
		if _, err := c.call(frame); err != nil {
			return sample{}, err
		}
		latencies[i] = milliseconds(time.Since(sent))
	}
	return sample{
		throughput:    float64(len(frames)) / time.Since(began).Seconds(),
		medianLatency: quantile(latencies, 0.5),
		tailLatency:   quantile(latencies, 0.99),
	}, nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
