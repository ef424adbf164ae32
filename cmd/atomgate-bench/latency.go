package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
)

const (
	// A run is bounded by time, not by requests: a sidecar that stumbles over
	// latency can be a hundred times slower than the direct side.
	remoteRunTime = 1500 * time.Millisecond
	// A client's requests are made before the run, and used in turn.
	spinsPrepared = 1024

	bystanderKey   = "bystander"
	bystanderValue = "value"
)

// remote is a scenario with a network before Redis, for the direct side too.
// Its clients spin, and count each attempt in a hash.
type remote struct {
	name, about string
	roundTrip   time.Duration
	clients     int
	pairs       int  // of a spin and its count, in each pipeline
	transaction bool // whether MULTI and EXEC go around a pipeline
	bystander   bool // whether the latencies are those of one more client, which sends GET
	targets     []target
	traffic     bound // on the sidecar's bytesSent, if not zero
}

func remoteScenarios() []remote {
	alternating := func(name string, roundTrip time.Duration) remote {
		return remote{
			name: name, about: "TRYSPIN and HINCRBY alternating, 512 deep",
			roundTrip: roundTrip, clients: 20, pairs: 256,
			targets: []target{{throughput, sidecar, direct, atLeast(0.6, 1)}},
			traffic: atMost(3, 2),
		}
	}
	return []remote{
		alternating("latency-pipeline-1ms", time.Millisecond),
		alternating("latency-pipeline-5ms", 5*time.Millisecond),
		{
			name: "latency-multi", about: "MULTI, TRYSPIN, HINCRBY and EXEC, sent together",
			roundTrip: 5 * time.Millisecond, clients: 200, pairs: 1, transaction: true,
			targets: []target{{throughput, sidecar, direct, atLeast(0.5, 1)}},
		},
		{
			name: "latency-bystander", about: "The latency of a lone GET, and the throughput of the alternating pipelines beside it",
			roundTrip: 2 * time.Millisecond, clients: 2, pairs: 256, bystander: true,
			targets: []target{{medianLatency, sidecar, direct, atMost(3, 1.5)}},
		},
	}
}

func (s remote) run(ctx context.Context, b *bench) (outcome, error) {
	rows, err := s.compare(ctx, b)
	if err != nil {
		return outcome{}, err
	}
	o := outcome{about: fmt.Sprintf("%s. Clients: %d, round trip to Redis: %v", s.about, s.clients, s.roundTrip), rows: rows}
	for _, t := range s.targets {
		o.verdicts = append(o.verdicts, t.judge(o))
	}
	if s.traffic != (bound{}) {
		o.verdicts = append(o.verdicts, verdict{
			what: bytesSent.String() + ": sidecar / its clients",
			unit: "x", got: o.median(bytesSent, sidecar), bound: s.traffic,
		})
	}
	return o, nil
}

func (s remote) compare(ctx context.Context, b *bench) ([]row, error) {
	r, err := newRig(false)
	if err != nil {
		return nil, err
	}
	defer r.close()
	network, err := r.addNetwork(s.roundTrip)
	if err != nil {
		return nil, err
	}
	rows := []row{{side: direct}}
	addrs := map[string]string{direct: network.Addr()}
	var p *proxy
	if b.Sidecar != "" {
		if p, err = r.startSidecar(b.Sidecar, "--upstream", network.URL()); err != nil {
			return nil, err
		}
		rows = append(rows, row{side: sidecar})
		addrs[sidecar] = p.addr
	}

	err = b.interleave(rows, func(via string, share float64) (sample, error) {
		ctx, cancel := b.withinRunTimeout(ctx)
		defer cancel()
		length := time.Duration(float64(remoteRunTime) * b.Scale * share)
		return s.measure(ctx, r.store, network, remoteRun{via: via, addr: addrs[via], length: length})
	})
	if err != nil {
		return nil, err
	}
	if p != nil {
		rows[1].memory = p.peakMemory()
	}
	return rows, nil
}

// remoteRun is one run of one side.
type remoteRun struct {
	via, addr string
	length    time.Duration
}

// measure runs one side once, and checks the result.
func (s remote) measure(ctx context.Context, st store, network *launch.Delay, run remoteRun) (sample, error) {
	if err := st.onAll("FLUSHALL", "SYNC"); err != nil {
		return sample{}, err
	}
	if err := st.onAll("SET", bystanderKey, bystanderValue); err != nil {
		return sample{}, err
	}
	loops, err := s.connect(ctx, run)
	if err != nil {
		return sample{}, err
	}

	cpuBefore, err := st.cpuSeconds()
	if err != nil {
		return sample{}, err
	}
	sentBefore := network.Sent()
	began := time.Now()
	err = together(ctx, len(loops), func(ctx context.Context, i int) error {
		return loops[i].repeat(ctx, began.Add(run.length))
	})
	took := time.Since(began)
	if err != nil {
		return sample{}, err
	}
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
	spins := len(latencies) * s.pairs
	if err := spinsAndAttemptsAre(st, spins); err != nil {
		return sample{}, fmt.Errorf("wrong data after %d spins: %w", spins, err)
	}
	if s.bystander {
		latencies = loops[s.clients].latencies
	}
	return sample{
		throughput:    float64(requests) / took.Seconds(),
		medianLatency: quantile(latencies, 0.5),
		tailLatency:   quantile(latencies, 0.99),
		redisCPU:      (cpuAfter - cpuBefore) * 1e6 / float64(requests),
		bytesSent:     float64(network.Sent()-sentBefore) / float64(written),
	}, nil
}

// connect returns a loop for each client, and then the bystander's.
func (s remote) connect(ctx context.Context, run remoteRun) ([]*loop, error) {
	var loops []*loop
	for range s.clients {
		loops = append(loops, s.spinner(run.via))
	}
	if s.bystander {
		loops = append(loops, &loop{
			pipelines: [][]byte{encode("GET", bystanderKey)},
			depth:     1,
			want:      content{strings: 1, bytes: len(bystanderValue)},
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

func (s remote) spinner(via string) *loop {
	spin := "TRYSPIN " + random + " " + neverReached + " 86400"
	if via == direct {
		spin = evalsha(spinScript, "1 "+spinKey+" "+neverReached+" 86400")
	}
	pair := slices.Concat(encode(strings.Fields(spin)...), encode("HINCRBY", "{"+random+"}:stats", "attempts", "1"))

	l := &loop{depth: 2 * s.pairs, want: content{integers: 2 * s.pairs}}
	var opening, closing []byte
	if s.transaction {
		opening, closing = encode("MULTI"), encode("EXEC")
		l.depth += 2
	}
	for range spinsPrepared / s.pairs {
		pipeline := slices.Clone(opening)
		for range s.pairs {
			// The number is as long as its placeholder, so the frames' lengths hold.
			player := fmt.Appendf(nil, "%0*d", len(random), rand.IntN(keyCount))
			pipeline = append(pipeline, bytes.ReplaceAll(pair, []byte(random), player)...)
		}
		l.pipelines = append(l.pipelines, append(pipeline, closing...))
	}
	return l
}

func spinsAndAttemptsAre(st store, want int) error {
	attempts, err := st.integer("EVAL", sumFieldScript, "0", "*:stats", "attempts")
	return cmp.Or(err, exactly("the sum of attempts", attempts, want), sumIsRequests("*:spins")(st, trial{requests: want}))
}

// loop is a client that sends a pipeline when it has all replies to the one before.
type loop struct {
	stream    *stream
	pipelines [][]byte
	depth     int
	want      content // of each pipeline's replies

	latencies []float64 // ms, until each pipeline's last reply
	written   int
}

// repeat sends at least one pipeline, and begins none after the end.
func (l *loop) repeat(ctx context.Context, end time.Time) error {
	for {
		if err := l.send(l.pipelines[len(l.latencies)%len(l.pipelines)]); err != nil {
			return err
		}
		if ctx.Err() != nil || time.Now().After(end) {
			return nil
		}
	}
}

// sendEach sends every pipeline once.
func (l *loop) sendEach() error {
	for _, pipeline := range l.pipelines {
		if err := l.send(pipeline); err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) send(pipeline []byte) error {
	sent := time.Now()
	if err := l.stream.exchange(pipeline, l.depth, l.want); err != nil {
		return err
	}
	l.latencies = append(l.latencies, milliseconds(time.Since(sent)))
	l.written += len(pipeline)
	return nil
}
