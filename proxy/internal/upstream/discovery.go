package upstream

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/keyslot"
)

const (
	lookEvery = 400 * time.Millisecond
	// epochMemory outlasts the spread of a failover among the sentinels. It is
	// not for ever, because sentinels that are set up anew count from zero.
	epochMemory = 10 * time.Second
)

// discovery finds the masters, through go-redis. One goroutine owns it.
type discovery struct {
	*Upstream
	nodeClients map[string]*redis.Client
	sentinels   []*redis.SentinelClient
	turn        int
	// epoch is that of the sentinel last believed, at epochSeen.
	epoch     int64
	epochSeen time.Time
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
	for _, sentinel := range d.sentinels {
		if sentinel != nil {
			_ = sentinel.Close()
		}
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

// meet finds out whether the configured address is a single server or a node of a cluster.
func (d *discovery) meet() error {
	seed := d.target.options.Addr
	l, err := d.dial(d.ctx, seed, Mode{DB: d.target.DB()})
	if err != nil {
		d.metrics.UpstreamErrors.WithLabelValues("dial").Inc()
		return err
	}
	l.discard()
	switch string(l.hello.Field("mode").Text()) {
	case "cluster":
		return d.askCluster(seed)
	case "sentinel":
		return errors.New("upstream.url is a sentinel; name it under upstream.sentinel")
	}
	d.install(&topology{}, seed)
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
		sources = append(slices.Sorted(maps.Keys(known.members)), d.target.options.Addr)
	}
	d.turn++
	return sources[d.turn%len(sources)]
}

func (d *discovery) askCluster(source string) error {
	client := d.nodeClients[source]
	if client == nil {
		client = redis.NewClient(d.target.controlOptions(source, d.target.options.Username, d.target.password))
		d.nodeClients[source] = client
	}
	ranges, err := client.ClusterSlots(d.ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS.
	if err != nil {
		// After failed dials go-redis holds back for a second; a new client does not.
		_ = client.Close()
		delete(d.nodeClients, source)
		return err
	}
	t := &topology{slots: new([keyslot.Count]uint16), members: map[string]bool{}}
	var masters []string
	slices.SortFunc(ranges, func(a, b redis.ClusterSlot) int { return a.Start - b.Start })
	for _, r := range ranges {
		for i, member := range r.Nodes {
			addr := joinAddr(member.Addr, source)
			t.members[addr] = true
			if i > 0 {
				continue
			}
			if !slices.Contains(masters, addr) {
				masters = append(masters, addr)
			}
			for slot, at := max(r.Start, 0), slices.Index(masters, addr); slot <= min(r.End, keyslot.Count-1); slot++ {
				t.slots[slot] = uint16(at + 1)
			}
		}
	}
	if masters == nil {
		return errors.New("the cluster has no slots assigned")
	}
	if d.unknownMember.Swap(false) {
		addSlotless(t.members, client.ClusterNodes(d.ctx).Val(), source)
	}
	d.install(t, masters...)
	for addr, client := range d.nodeClients {
		if !t.members[addr] {
			_ = client.Close()
			delete(d.nodeClients, addr)
		}
	}
	return nil
}

// addSlotless adds the members that only CLUSTER NODES lists, such as a new
// master that is importing its first slot. An entry is "ID IP:PORT@BUS[,HOSTNAME] ...".
func addSlotless(members map[string]bool, nodes, source string) {
	for line := range strings.Lines(nodes) {
		if fields := strings.Fields(line); len(fields) > 1 {
			addr, rest, _ := strings.Cut(fields[1], "@")
			addr = joinAddr(addr, source)
			members[addr] = true
			if names := strings.Split(rest, ","); len(names) > 1 && names[1] != "" {
				_, port, _ := net.SplitHostPort(addr)
				members[net.JoinHostPort(names[1], port)] = true
			}
		}
	}
}

// askSentinels believes the sentinel with the newest epoch, since during a failover they disagree.
func (d *discovery) askSentinels() error {
	type opinion struct {
		addr  string
		epoch int64
		err   error
	}
	cfg := d.target.cfg.Upstream.Sentinel
	opinions := make([]opinion, len(cfg.Addrs))
	var asking sync.WaitGroup
	for i, addr := range cfg.Addrs {
		if d.sentinels[i] == nil {
			d.sentinels[i] = redis.NewSentinelClient(d.target.controlOptions(addr, "", d.target.sentinelPassword))
		}
		asking.Go(func() {
			info, err := d.sentinels[i].Master(d.ctx, cfg.Master).Result()
			var master []string
			if err == nil {
				master, err = d.sentinels[i].GetMasterAddrByName(d.ctx, cfg.Master).Result()
			}
			if err != nil || len(master) != 2 {
				_ = d.sentinels[i].Close()
				d.sentinels[i], opinions[i] = nil, opinion{epoch: -1, err: cmp.Or(err, errNoOwner)}
				return
			}
			epoch, _ := strconv.ParseInt(info["config-epoch"], 10, 64)
			opinions[i] = opinion{addr: net.JoinHostPort(master[0], master[1]), epoch: epoch}
		})
	}
	asking.Wait()
	best := slices.MaxFunc(opinions, func(a, b opinion) int { return cmp.Compare(a.epoch, b.epoch) })
	// If the only sentinel that knew of a failover falls silent, the others must not lead back to the old master.
	if best.err == nil && (best.epoch >= d.epoch || time.Since(d.epochSeen) > epochMemory) {
		d.epoch, d.epochSeen = best.epoch, time.Now()
		d.install(&topology{}, best.addr)
	}
	return best.err
}
