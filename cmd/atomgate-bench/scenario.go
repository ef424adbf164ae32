package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The ways to Redis. Each is also the name of the main side that takes it.
const (
	direct    = "direct"
	sidecar   = "sidecar"
	release   = "release"
	twemproxy = "twemproxy"
)

// increx is a direct side that only some servers have.
const increx = "INCREX"

// scenario is one job, done in several ways.
type scenario struct {
	name, about              string
	cluster                  bool
	clients, depth, requests int
	sides                    []side
	// load stores data once, for all runs. Without it Redis is emptied before
	// each run, and then given to reset, if there is one.
	load, reset func(store) error
	check       check
}

type side struct {
	name, via string
	command   string // split at spaces
	// config is its sidecar's, if that needs one. A release, which may refuse it, then has no such side.
	config        string
	clients, keys int // if not the scenario's clients, and keyCount
}

// workload is one generator's share of a run.
type workload struct {
	addr                           string
	args                           []string
	clients, depth, requests, keys int
}

// trial is what a check must know of the run before it.
type trial struct{ requests, keys, serial int }

// session is a scenario with its servers running.
type session struct {
	scenario
	bench  *bench
	rig    *rig
	serial int
}

// runnable adds the release's sides, and leaves out those whose program is absent.
func (b *bench) runnable(sides []side) []side {
	return slices.DeleteFunc(withReleaseSides(sides), func(sd side) bool {
		return (sd.via != direct && b.program(sd.via) == "") || (sd.via == release && sd.config != "")
	})
}

func (s scenario) run(ctx context.Context, b *bench) (outcome, error) {
	sides := b.runnable(s.sides)
	requests := max(1, int(float64(s.requests)*b.Scale))
	o := outcome{about: fmt.Sprintf("%s. Clients: %d, depth: %d, requests a run: %s", s.about, s.clients, s.depth, grouped(float64(requests)))}
	if len(sides) > 0 {
		var err error
		if o.rows, err = s.compare(ctx, b, sides, requests); err != nil {
			return outcome{}, err
		}
	}
	return o, nil
}

func (s scenario) compare(ctx context.Context, b *bench, sides []side, requests int) ([]row, error) {
	r, err := newRig(s.cluster)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if _, err := r.store[0].Do(increx); err != nil && strings.Contains(err.Error(), "unknown command") {
		sides = slices.DeleteFunc(sides, func(sd side) bool { return sd.name == increx })
	}
	if s.load != nil {
		if err := s.load(r.store); err != nil {
			return nil, err
		}
	}

	live := session{scenario: s, bench: b, rig: r}
	rows := make([]row, len(sides))
	proxies := make(map[string]*proxy)
	for i, sd := range sides {
		rows[i].side = sd.name
		if sd.via != direct && proxies[sd.via+sd.config] == nil {
			r.config = sd.config
			if proxies[sd.via+sd.config], err = r.startProxy(ctx, b, sd.via); err != nil {
				return nil, err
			}
		}
		if _, err := live.measure(ctx, sd, proxies[sd.via+sd.config], requests/10); err != nil {
			return nil, fmt.Errorf("%s, warming up: %w", sd.name, err)
		}
	}
	for round := range b.Runs {
		for turn := range sides {
			i := (round + turn) % len(sides)
			sd := sides[i]
			got, err := live.measure(ctx, sd, proxies[sd.via+sd.config], requests)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", sd.name, err)
			}
			b.logRun(round, sd.name, got)
			rows[i].samples = append(rows[i].samples, got)
		}
	}
	for i, sd := range sides {
		if p := proxies[sd.via+sd.config]; p != nil {
			rows[i].memory = p.peakMemory()
		}
	}
	return rows, nil
}

// measure runs one side once, through p unless that is nil, and checks the result.
func (s *session) measure(ctx context.Context, sd side, p *proxy, requests int) (sample, error) {
	st := s.rig.store
	if err := s.prepare(); err != nil {
		return sample{}, err
	}
	s.serial++
	loads, err := s.workloads(sd, p, requests)
	if err != nil {
		return sample{}, err
	}
	t := trial{serial: s.serial}
	for _, w := range loads {
		t.requests += w.requests
		t.keys += w.keys
	}

	before, err := st.cpuSeconds()
	if err != nil {
		return sample{}, err
	}
	proxyBefore := p.cpuSeconds()
	got, err := s.bench.drive(ctx, loads)
	if err != nil {
		return sample{}, err
	}
	after, err := st.cpuSeconds()
	if err != nil {
		return sample{}, err
	}
	got[redisCPU] = (after - before) * 1e6 / float64(t.requests)
	got[proxyCPU] = (p.cpuSeconds() - proxyBefore) * 1e6 / float64(t.requests)

	if err := s.check(st, t); err != nil {
		return sample{}, fmt.Errorf("wrong data after %d requests: %w", t.requests, err)
	}
	return got, nil
}

func (s *session) prepare() error {
	st := s.rig.store
	if s.load == nil {
		if err := st.onAll("FLUSHALL", "SYNC"); err != nil {
			return err
		}
	}
	if s.reset != nil {
		if err := s.reset(st); err != nil {
			return err
		}
	}
	return st.onAll("CONFIG", "RESETSTAT")
}

// workloads has one element, except for a command that names each master's tag.
func (s *session) workloads(sd side, p *proxy, requests int) ([]workload, error) {
	st := s.rig.store
	command := strings.ReplaceAll(sd.command, serial, strconv.Itoa(s.serial))
	if !strings.Contains(command, tag) {
		st = st[:1]
	}
	share := func(total, i int) int { return (total + i) / len(st) }

	loads := make([]workload, len(st))
	for i, master := range st {
		own, err := s.rig.tagOf(master)
		if err != nil {
			return nil, err
		}
		loads[i] = workload{
			addr:    master.Addr(),
			args:    strings.Fields(strings.ReplaceAll(command, tag, own)),
			clients: share(cmp.Or(sd.clients, s.clients), i),
			keys:    share(cmp.Or(sd.keys, keyCount), i),
			depth:   s.depth,
			// Only whole pipelines are sent, and the count must be exact.
			requests: max(1, share(requests/s.depth, i)) * s.depth,
		}
		if p != nil {
			loads[i].addr = p.addr
		}
	}
	return loads, nil
}
