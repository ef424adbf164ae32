package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/keyslot"
)

const lookEvery = 400 * time.Millisecond

// discovery finds the masters, through go-redis. One goroutine owns it.
type discovery struct {
	*Upstream
	nodeClients map[string]*redis.Client
	// sentinels is nil unless the config names some.
	sentinels *sentinels
	turn      int
	// nodesRefused is set once the log has said that CLUSTER NODES is not allowed.
	nodesRefused bool
}

func newDiscovery(u *Upstream) *discovery {
	d := &discovery{Upstream: u, nodeClients: map[string]*redis.Client{}}
	if u.target.cfg.Upstream.Sentinel.Master != "" {
		d.sentinels = newSentinels(u.target)
	}
	return d
}

// run looks on a short timer as well as after errors: a master that was replaced may never send one.
func (d *discovery) run() {
	for d.ctx.Err() == nil {
		sleep(d.ctx, hurriedEvery)
		if d.masters.Load() != nil {
			d.lookAgain.wait(d.ctx, lookEvery)
		}
		d.look()
	}
	for _, client := range d.nodeClients {
		_ = client.Close()
	}
	if d.sentinels != nil {
		d.sentinels.close()
	}
}

func (d *discovery) look() {
	var err error
	switch known := d.masters.Load(); {
	case d.ctx.Err() != nil:
	case d.sentinels != nil:
		err = d.askSentinels()
	case known == nil:
		err = d.meet()
	case known.slots != nil:
		err = d.askCluster(d.nextSource(known))
	}
	if err == nil {
		d.discoveryHealth.Store(nil)
	} else if d.discoveryHealth.fail(err) && d.ctx.Err() == nil {
		d.log.Warn("cannot find the upstream's masters", "cause", err)
	}
}

func (d *discovery) askSentinels() error {
	addr, err := d.sentinels.master(d.ctx)
	if err == nil {
		d.install(&topology{}, addr)
	}
	return err
}

// greeting is how a seed took a handshake.
type greeting struct {
	seed, mode string
	err        error
}

// meet greets all seeds at once, so that one that hangs delays nothing, and follows the first that leads to masters.
func (d *discovery) meet() error {
	var dialling sync.WaitGroup
	defer dialling.Wait()
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	greetings := make(chan greeting, len(d.target.seeds))
	for _, seed := range d.target.seeds {
		dialling.Go(func() { greetings <- d.greet(ctx, seed) })
	}
	// What a seed has said tells more than that another is down.
	var said, down error
	for range d.target.seeds {
		g := <-greetings
		err := g.err
		if err == nil {
			err = d.follow(g)
		}
		switch {
		case err == nil:
			return nil
		case provesGone(err), isTimeout(err):
			down = err
		default:
			said = err
		}
	}
	return cmp.Or(said, down)
}

func (d *discovery) greet(ctx context.Context, seed string) greeting {
	l, err := d.dial(ctx, seed, Mode{DB: d.target.DB()})
	if err != nil {
		if ctx.Err() == nil {
			d.metrics.UpstreamErrors.WithLabelValues("dial").Inc()
		}
		return greeting{err: err}
	}
	l.discard()
	return greeting{seed: seed, mode: string(l.hello.Field("mode").Text())}
}

func (d *discovery) follow(g greeting) error {
	switch {
	case g.mode == "cluster":
		return d.askCluster(g.seed)
	case g.mode == "sentinel":
		return errors.New("upstream.url is a sentinel; name it under upstream.sentinel")
	case len(d.target.seeds) > 1: // Sidecars that chose different servers would not share their locks.
		return fmt.Errorf("several seeds are given, and %s is not a node of a cluster", g.seed)
	}
	d.install(&topology{}, g.seed)
	return nil
}

// nextSource takes turns, so that one node's outdated view cannot last.
func (d *discovery) nextSource(known *topology) string {
	var sources []string
	for _, n := range known.nodes {
		if n.health.Load() == nil {
			sources = append(sources, n.addr)
		}
	}
	if sources == nil {
		sources = append(slices.Sorted(maps.Keys(known.members)), d.target.seeds...)
	}
	d.turn++
	return sources[d.turn%len(sources)]
}

func (d *discovery) askCluster(source string) error {
	client := d.nodeClients[source]
	if client == nil {
		client = redis.NewClient(d.target.controlOptions(source, d.target.login.forRedis))
		d.nodeClients[source] = client
	}
	ranges, err := client.ClusterSlots(d.ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS.
	if err != nil {
		// After failed dials go-redis holds back for a second; a new client does not.
		_ = client.Close()
		delete(d.nodeClients, source)
		return err
	}
	t := &topology{}
	if t.members, err = readMembers(ranges, source); err != nil {
		return err
	}
	masters := t.assignSlots(ranges)
	if masters == nil {
		return errors.New("the cluster has no slots assigned")
	}
	d.keepRedirected(t.members)
	if d.unknownMember.Swap(false) {
		t.members.addSlotless(d.listNodes(client))
	}
	d.target.trust.learn(t.members)
	d.install(t, masters...)
	for addr, client := range d.nodeClients {
		if _, known := t.members[addr]; !known {
			_ = client.Close()
			delete(d.nodeClients, addr)
		}
	}
	return nil
}

// assignSlots returns the masters' addresses, in the order of their first slots.
func (t *topology) assignSlots(ranges []redis.ClusterSlot) (masters []string) {
	t.slots = new([keyslot.Count]uint16)
	slices.SortFunc(ranges, func(a, b redis.ClusterSlot) int { return a.Start - b.Start })
	for _, r := range ranges {
		if len(r.Nodes) == 0 {
			continue
		}
		addr := r.Nodes[0].Addr
		if !slices.Contains(masters, addr) {
			masters = append(masters, addr)
		}
		place := uint16(slices.Index(masters, addr) + 1)
		for slot := max(r.Start, 0); slot <= min(r.End, keyslot.Count-1); slot++ {
			t.slots[slot] = place
		}
	}
	return masters
}

func (d *discovery) listNodes(client *redis.Client) string {
	nodes, err := client.ClusterNodes(d.ctx).Result()
	if redis.IsPermissionError(err) && !d.nodesRefused {
		d.nodesRefused = true
		d.log.Warn("keys that move to a new master cannot be followed; grant the upstream's user +cluster|nodes", "cause", err)
	}
	return nodes
}
