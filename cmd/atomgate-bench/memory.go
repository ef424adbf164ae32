package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/soak"
)

const (
	memoryRoundTrip = time.Millisecond
	// A run moves hundreds of MB, and peaks vary less than speeds.
	mostMemoryRuns = 3

	megabyte    = 1_000_000
	elementSize = 1000
	// Work that is over in a moment is repeated, so that its garbage adds up too.
	repeats = 4
)

// burden is a scenario whose figure is the sidecar's peak memory.
type burden struct {
	name, about string
	limit       int // limits.memory, in MiB
	load        func(store) error
	// work fails unless every client that reads is served in full.
	work func(ctx context.Context, addr string) error
}

func burdens() []burden {
	const usual = 256
	return []burden{
		{name: "memory-lrange", about: "One LRANGE of 270 MB", limit: usual, load: fillList(270 * megabyte), work: readList},
		{name: "memory-readers", about: "Two clients that each pipeline 60 GETs of 1 MB", limit: usual, load: storeMegabyte, work: twoReaders},
		{name: "memory-sets", about: "Eight clients that each SET 15 MB", limit: usual, work: largeWrites},
		{name: "memory-subscribers", about: "Eight subscribers that never read and one that does, while 120 MB are published", limit: usual, work: stuckSubscribers},
		{name: "memory-multi", about: "An LRANGE of 100 MB inside MULTI", limit: usual, load: fillList(100 * megabyte), work: readListInTransaction},
		{name: "memory-pipeline", about: "INCR and then 511 GETs of 1 MB, in one pipeline", limit: usual, load: storeMegabyte, work: readsAfterWrite},
		{name: "memory-soak", about: "The soak test's load: 300 clients of all kinds, which come and go", limit: soak.MemoryLimit >> 20, work: soakLoad},
	}
}

func (s burden) run(ctx context.Context, b *bench) (outcome, error) {
	v := reading{what: "peak memory", unit: " MB", got: math.NaN()}
	if b.Sidecar == "" {
		return outcome{readings: []reading{v}}, nil
	}
	peaks, seconds, err := s.measure(ctx, b)
	if err != nil {
		return outcome{}, err
	}
	v.got = slices.Max(peaks)
	return outcome{
		about: fmt.Sprintf("%s. With limits.memory at %dMiB, the sidecar's peak was %s to %s MB, and a run took %.2f s",
			s.about, s.limit, figure("%.0f", slices.Min(peaks)), figure("%.0f", v.got), quantile(seconds, 0.5)),
		readings: []reading{v},
	}, nil
}

func (s burden) measure(ctx context.Context, b *bench) (peaks, seconds []float64, err error) {
	r, err := newRig(false)
	if err != nil {
		return nil, nil, err
	}
	defer r.close()
	if s.load != nil {
		if err := s.load(r.store); err != nil {
			return nil, nil, err
		}
	}
	network, err := r.addNetwork(memoryRoundTrip)
	if err != nil {
		return nil, nil, err
	}
	config := filepath.Join(r.dir, "atomgate.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, "limits: {memory: %dMiB}\n", s.limit), 0o600); err != nil {
		return nil, nil, err
	}

	runs := min(b.Runs, mostMemoryRuns)
	for round := range runs {
		// A peak is for a process's life, so each run has its own.
		p, err := r.startSidecar(b.Sidecar, "--config", config, "--upstream", network.URL())
		if err != nil {
			return nil, nil, err
		}
		bounded, cancel := b.withinRunTimeout(ctx)
		began := time.Now()
		err = s.work(bounded, p.addr)
		took := time.Since(began)
		peak := p.peakMemory()
		cancel()
		p.process.Kill()
		if err != nil {
			return nil, nil, fmt.Errorf("at a peak of %.0f MB: %w", peak, err)
		}
		b.logf("  run %d/%d  %.0f MB, %.2f s", round+1, runs, peak, took.Seconds())
		peaks = append(peaks, peak)
		seconds = append(seconds, took.Seconds())
	}
	return peaks, seconds, nil
}

func fillList(size int) func(store) error {
	return func(st store) error {
		return st.onAll("EVAL", fillListScript, "1", "{big}:list", strconv.Itoa(size/elementSize), strconv.Itoa(elementSize))
	}
}

func storeMegabyte(st store) error { return st.onAll("SET", "big", strings.Repeat("x", megabyte)) }

// converse opens a connection, and makes the same exchange on it a number of times.
func converse(ctx context.Context, addr string, times int, frames []byte, replies int, want content) error {
	s, err := dialStream(ctx, addr)
	for range times {
		if err != nil {
			break
		}
		err = s.exchange(frames, replies, want)
	}
	return cmp.Or(context.Cause(ctx), err)
}

func readList(ctx context.Context, addr string) error {
	want := content{strings: 270 * megabyte / elementSize, bytes: 270 * megabyte}
	return converse(ctx, addr, 1, encode("LRANGE", "{big}:list", "0", "-1"), 1, want)
}

func readListInTransaction(ctx context.Context, addr string) error {
	frames := slices.Concat(encode("MULTI"), encode("INCR", "{big}:reads"), encode("LRANGE", "{big}:list", "0", "-1"), encode("EXEC"))
	want := content{integers: 1, strings: 100 * megabyte / elementSize, bytes: 100 * megabyte}
	return converse(ctx, addr, repeats, frames, 4, want)
}

func twoReaders(ctx context.Context, addr string) error {
	const depth = 60
	frames := bytes.Repeat(encode("GET", "big"), depth)
	return together(ctx, 2, func(ctx context.Context, _ int) error {
		return converse(ctx, addr, repeats, frames, depth, content{strings: depth, bytes: depth * megabyte})
	})
}

func readsAfterWrite(ctx context.Context, addr string) error {
	const reads = 511
	frames := slices.Concat(encode("INCR", "reads"), bytes.Repeat(encode("GET", "big"), reads))
	return converse(ctx, addr, 1, frames, 1+reads, content{integers: 1, strings: reads, bytes: reads * megabyte})
}

func largeWrites(ctx context.Context, addr string) error {
	const size = 15 * megabyte
	value := strings.Repeat("x", size)
	return together(ctx, 8, func(ctx context.Context, i int) error {
		key := fmt.Sprint("big:", i)
		if err := converse(ctx, addr, repeats, encode("SET", key, value), 1, content{}); err != nil {
			return err
		}
		// The last byte shows that all of the value is stored, and the next run starts without it.
		frames := slices.Concat(encode("GETRANGE", key, strconv.Itoa(size-1), strconv.Itoa(size)), encode("DEL", key))
		return converse(ctx, addr, 1, frames, 2, content{integers: 1, strings: 1, bytes: 1})
	})
}

func stuckSubscribers(ctx context.Context, addr string) error {
	const (
		stuck       = 8
		channel     = "news"
		messageSize = 10_000
		burst       = megabyte / messageSize
	)
	var reader *stream
	for range stuck + 1 {
		var err error
		if reader, err = dialStream(ctx, addr); err != nil {
			return err
		}
		confirmation := content{integers: 1, strings: 2, bytes: len("subscribe") + len(channel)}
		if err := reader.exchange(encode("SUBSCRIBE", channel), 1, confirmation); err != nil {
			return err
		}
	}
	publisher, err := dialStream(ctx, addr)
	if err != nil {
		return err
	}

	// Each burst waits for the reader, which Redis would otherwise be right to drop.
	frames := bytes.Repeat(encode("PUBLISH", channel, strings.Repeat("x", messageSize)), burst)
	messages := content{strings: 3 * burst, bytes: burst * (len("message") + len(channel) + messageSize)}
	for range 120 {
		if err := publisher.exchange(frames, burst, content{integers: burst}); err != nil {
			return fmt.Errorf("the publisher: %w", cmp.Or(context.Cause(ctx), err))
		}
		if err := reader.expect(burst, messages); err != nil {
			return fmt.Errorf("the subscriber that reads: %w", cmp.Or(context.Cause(ctx), err))
		}
	}
	return nil
}

func soakLoad(ctx context.Context, addr string) error {
	_, err := soak.Load{Seed: 1, Clients: 300, Visits: 10}.Run(ctx, addr)
	return err
}
