package topology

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
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/wake"
)

const lookEvery = 400 * time.Millisecond

// discovery asks where the masters are. One goroutine owns it.
type discovery struct {
	*Topology
	ctx         context.Context
	target      *endpoint.Target
	nodeClients map[string]*redis.Client
	// sentinels is nil unless the config names some.
	sentinels *sentinels
	turn      int
	// nodesRefused is set once the log has said that CLUSTER NODES is not allowed.
	nodesRefused bool
}

func newDiscovery(t *Topology) *discovery {
	d := &discovery{Topology: t, ctx: t.common.Running, target: t.common.Target, nodeClients: map[string]*redis.Client{}}
	if d.target.Settings.Sentinel.Master != "" {
		d.sentinels = newSentinels(d.target)
	}
	return d
}

// run looks on a short timer as well as after errors: a master that was replaced may never send one.
func (d *discovery) run() {
	for d.ctx.Err() == nil {
		wake.Sleep(d.ctx, master.HurriedEvery)
		if d.Map() != nil {
			d.common.LookAgain.Wait(d.ctx, lookEvery)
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
	switch known := d.Map(); {
	case d.ctx.Err() != nil:
	case d.sentinels != nil:
		err = d.askSentinels()
	case known == nil:
		err = d.meet()
	case known.slots != nil:
		err = d.askCluster(d.nextSource(known))
	}
	if err == nil {
		d.Health.Recover()
	} else if d.Health.Fail(err) && d.ctx.Err() == nil {
		d.common.Log.Warn("cannot find the upstream's masters", "cause", err)
	}
}

func (d *discovery) askSentinels() error {
	addr, err := d.sentinels.master(d.ctx)
	if err == nil {
		d.install(&Map{}, addr)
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
	greetings := make(chan greeting, len(d.target.Seeds))
	for _, seed := range d.target.Seeds {
		dialling.Go(func() { greetings <- d.greet(ctx, seed) })
	}
	// What a seed has said tells more than that another is down.
	var said, down error
	for range d.target.Seeds {
		g := <-greetings
		err := g.err
		if err == nil {
			err = d.follow(g)
		}
		switch {
		case err == nil:
			return nil
		case endpoint.ProvesGone(err), endpoint.IsTimeout(err):
			down = err
		default:
			said = err
		}
	}
	return cmp.Or(said, down)
}

func (d *discovery) greet(ctx context.Context, seed string) greeting {
	l, err := d.common.Dial(ctx, seed, "")
	if err != nil {
		if ctx.Err() == nil {
			d.common.Metrics.UpstreamErrors.WithLabelValues("dial").Inc()
		}
		return greeting{err: err}
	}
	l.Discard()
	return greeting{seed: seed, mode: string(l.Hello.Field("mode").Text())}
}

func (d *discovery) follow(g greeting) error {
	switch {
	case g.mode == "cluster":
		return d.askCluster(g.seed)
	case g.mode == "sentinel":
		return errors.New("upstream.url is a sentinel; name it under upstream.sentinel")
	case len(d.target.Seeds) > 1: // Sidecars that chose different servers would not share their locks.
		return fmt.Errorf("several seeds are given, and %s is not a node of a cluster", g.seed)
	}
	d.install(&Map{}, g.seed)
	return nil
}

// nextSource takes turns, so that one node's outdated view cannot last.
func (d *discovery) nextSource(known *Map) string {
	var sources []string
	for _, m := range master.Live(known.masters) {
		sources = append(sources, m.Addr)
	}
	if sources == nil {
		sources = append(slices.Sorted(maps.Keys(known.members)), d.target.Seeds...)
	}
	d.turn++
	return sources[d.turn%len(sources)]
}

func (d *discovery) askCluster(source string) error {
	client := d.nodeClients[source]
	if client == nil {
		client = redis.NewClient(endpoint.RedisOptions(d.target, source))
		d.nodeClients[source] = client
	}
	ranges, err := client.ClusterSlots(d.ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS.
	if err != nil {
		// After failed dials go-redis holds back for a second; a new client does not.
		_ = client.Close()
		delete(d.nodeClients, source)
		return err
	}
	t := &Map{}
	if t.members, err = readMembers(ranges, source); err != nil {
		return err
	}
	masters := assignSlots(t, ranges)
	if masters == nil {
		return errors.New("the cluster has no slots assigned")
	}
	d.keepRedirected(t.members)
	if d.unknownMember.Swap(false) {
		t.members.addSlotless(d.listNodes(client))
	}
	d.target.TrustNames(t.members.names())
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
func assignSlots(t *Map, ranges []redis.ClusterSlot) (masters []string) {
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
		d.common.Log.Warn("keys that move to a new master cannot be followed; grant the upstream's user +cluster|nodes", "cause", err)
	}
	return nodes
}
