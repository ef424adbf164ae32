package main

import (
	"context"
	"fmt"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
)

const (
	// A run is bounded by time, not by requests: a sidecar that stumbles over
	// latency can be a hundred times slower than the direct side.
	timedRunLength = 1500 * time.Millisecond

	bystanderKey   = "bystander"
	bystanderValue = "value"
)

// timed is a scenario whose load comes from this program, which checks every reply.
type timed struct {
	name, about string
	roundTrip   time.Duration // that a network adds before Redis, for the direct side too
	clients     int
	bystander   bool   // whether the latencies are those of one more client, which sends GET
	config      string // the sidecar's, if that needs one
	client      func(via string) *loop
	// reset, if there is one, is given the emptied Redis before each run.
	reset func(store) error
	check func(st store, pipelines int) error
}

func timedScenarios() []timed {
	return append(latencyScenarios(), deniedTakes(), sameTop())
}

func (s timed) run(ctx context.Context, b *bench) (outcome, error) {
	rows, err := s.compare(ctx, b)
	if err != nil {
		return outcome{}, err
	}
	o := outcome{about: fmt.Sprintf("%s. Clients: %d", s.about, s.clients), rows: rows}
	if s.roundTrip > 0 {
		o.about += fmt.Sprintf(", round trip to Redis: %v", s.roundTrip)
		o.readings = []reading{{what: "bytes sent: sidecar / its clients", unit: "x", got: o.median(bytesSent, sidecar)}}
	}
	return o, nil
}

func (s timed) compare(ctx context.Context, b *bench) ([]row, error) {
	r, err := newRig(false)
	if err != nil {
		return nil, err
	}
	defer r.close()
	upstream := r.store[0].Addr()
	var network *launch.Delay
	if s.roundTrip > 0 {
		if network, err = r.addNetwork(s.roundTrip); err != nil {
			return nil, err
		}
		upstream = network.Addr()
	}
	r.config = s.config
	rows := []row{{side: direct}}
	proxies := make(map[string]*proxy)
	for _, sd := range b.runnable([]side{{name: sidecar, via: sidecar, config: s.config}}) {
		// The first release cannot keep up with deep pipelines over a network, and answers with errors.
		if sd.via == release && network != nil {
			continue
		}
		if proxies[sd.via], err = r.startSidecar(b.program(sd.via), "--upstream", "redis://"+upstream); err != nil {
			return nil, err
		}
		rows = append(rows, row{side: sd.via})
	}

	err = b.interleave(rows, func(via string, share float64) (sample, error) {
		ctx, cancel := b.withinRunTimeout(ctx)
		defer cancel()
		run := timedRun{via: via, addr: upstream, proxy: proxies[via], network: network}
		run.length = time.Duration(float64(timedRunLength) * b.Scale * share)
		if run.proxy != nil {
			run.addr = run.proxy.addr
		}
		return s.measure(ctx, r.store, run)
	})
	if err != nil {
		return nil, err
	}
	for i := range rows {
		if p := proxies[rows[i].side]; p != nil {
			rows[i].memory = p.peakMemory()
		}
	}
	return rows, nil
}

// timedRun is one run of one side.
type timedRun struct {
	via, addr string
	proxy     *proxy        // nil for the direct side
	network   *launch.Delay // nil without a round trip
	length    time.Duration
}

// sent returns the bytes that have gone to Redis so far, known only behind a network.
func (r timedRun) sent() int64 {
	if r.network == nil {
		return 0
	}
	return r.network.Sent()
}

// measure runs one side once, and checks the result.
func (s timed) measure(ctx context.Context, st store, run timedRun) (sample, error) {
	if err := st.onAll("FLUSHALL", "SYNC"); err != nil {
		return sample{}, err
	}
	if err := st.onAll("SET", bystanderKey, bystanderValue); err != nil {
		return sample{}, err
	}
	if s.reset != nil {
		if err := s.reset(st); err != nil {
			return sample{}, err
		}
	}
	loops, err := s.connect(ctx, run)
	if err != nil {
		return sample{}, err
	}

	cpuBefore, err := st.cpuSeconds()
	if err != nil {
		return sample{}, err
	}
	proxyBefore := run.proxy.cpuSeconds()
	sentBefore := run.sent()
	began := time.Now()
	err = together(ctx, len(loops), func(ctx context.Context, i int) error {
		return loops[i].repeat(ctx, began.Add(run.length))
	})
	took := time.Since(began)
	if err != nil {
		return sample{}, err
	}
	proxyAfter := run.proxy.cpuSeconds()
	cpuAfter, err := st.cpuSeconds()
	if err != nil {
		return sample{}, err
	}

	var latencies []float64
	var requests, written int
	for _, l := range loops[:s.clients] {
		latencies = append(latencies, l.latencies...)
		requests += len(l.latencies) * l.depth
	}
	for _, l := range loops {
		written += l.written
	}
	if err := s.check(st, len(latencies)); err != nil {
		return sample{}, fmt.Errorf("wrong data after %d requests: %w", requests, err)
	}
	if s.bystander {
		latencies = loops[s.clients].latencies
	}
	return sample{
		throughput:    float64(requests) / took.Seconds(),
		medianLatency: quantile(latencies, 0.5),
		tailLatency:   quantile(latencies, 0.99),
		redisCPU:      (cpuAfter - cpuBefore) * 1e6 / float64(requests),
		proxyCPU:      (proxyAfter - proxyBefore) * 1e6 / float64(requests),
		bytesSent:     float64(run.sent()-sentBefore) / float64(written),
	}, nil
}

// connect returns a loop for each client, and then the bystander's.
func (s timed) connect(ctx context.Context, run timedRun) ([]*loop, error) {
	var loops []*loop
	for range s.clients {
		loops = append(loops, s.client(run.via))
	}
	if s.bystander {
		loops = append(loops, &loop{
			pipelines: [][]byte{encode("GET", bystanderKey)},
			depth:     1,
			receive:   expecting(1, content{strings: 1, bytes: len(bystanderValue)}),
		})
	}
	for _, l := range loops {
		var err error
		if l.stream, err = dialStream(ctx, run.addr); err != nil {
			return nil, err
		}
	}
	return loops, nil
}
