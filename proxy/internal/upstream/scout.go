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

// scout finds the masters, through go-redis. One goroutine owns it.
type scout struct {
	*Upstream
	nodeClients map[string]*redis.Client
	sentinels   []*redis.SentinelClient
	turn        int
	// epoch is that of the sentinel last believed, at epochSeen.
	epoch     int64
	epochSeen time.Time
}

// run looks on a short timer as well as after errors: a master that was replaced may never send one.
func (s *scout) run() {
	for s.ctx.Err() == nil {
		sleep(s.ctx, hurriedEvery)
		if s.masters.Load() != nil {
			s.lookAgain.wait(s.ctx, lookEvery)
		}
		s.look()
	}
	for _, client := range s.nodeClients {
		_ = client.Close()
	}
	for _, sentinel := range s.sentinels {
		if sentinel != nil {
			_ = sentinel.Close()
		}
	}
}

func (s *scout) look() {
	var err error
	switch known := s.masters.Load(); {
	case s.ctx.Err() != nil:
	case s.sentinels != nil:
		err = s.askSentinels()
	case known == nil:
		err = s.meet()
	case known.slots != nil:
		err = s.askCluster(s.nextSource(known))
	}
	if err == nil {
		s.discovery.Store(nil)
	} else if s.discovery.fail(err) && s.ctx.Err() == nil {
		s.log.Warn("cannot find the upstream's masters", "cause", err)
	}
}

// meet finds out whether the configured address is a single server or a node of a cluster.
func (s *scout) meet() error {
	seed := s.target.options.Addr
	l, err := s.target.dial(s.ctx, seed, Mode{DB: s.target.DB()})
	if err != nil {
		s.metrics.UpstreamErrors.WithLabelValues("dial").Inc()
		return err
	}
	l.close()
	switch string(l.hello.Field("mode").Text()) {
	case "cluster":
		return s.askCluster(seed)
	case "sentinel":
		return errors.New("upstream.url is a sentinel; name it under upstream.sentinel")
	}
	s.install(&topology{}, seed)
	return nil
}

// nextSource takes turns, so that one node's outdated view cannot last.
func (s *scout) nextSource(known *topology) string {
	var sources []string
	for _, n := range known.nodes {
		if n.health.Load() == nil {
			sources = append(sources, n.addr)
		}
	}
	if sources == nil {
		sources = append(slices.Sorted(maps.Keys(known.members)), s.target.options.Addr)
	}
	s.turn++
	return sources[s.turn%len(sources)]
}

func (s *scout) askCluster(source string) error {
	client := s.nodeClients[source]
	if client == nil {
		client = redis.NewClient(s.target.controlOptions(source, s.target.options.Username, s.target.password))
		s.nodeClients[source] = client
	}
	ranges, err := client.ClusterSlots(s.ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS.
	if err != nil {
		// After failed dials go-redis holds back for a second; a new client does not.
		_ = client.Close()
		delete(s.nodeClients, source)
		return err
	}
	t := &topology{slots: new([keyslot.Count]uint16), members: map[string]bool{}}
	var masters []string
	slices.SortFunc(ranges, func(a, b redis.ClusterSlot) int { return a.Start - b.Start })
	for _, r := range ranges {
		for i, member := range r.Nodes {
			addr := joinAddr(member.Addr, source)
			if t.members[addr] = true; i > 0 {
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
	if s.stranger.Swap(false) {
		addSlotless(t.members, client.ClusterNodes(s.ctx).Val(), source)
	}
	s.install(t, masters...)
	for addr, client := range s.nodeClients {
		if !t.members[addr] {
			_ = client.Close()
			delete(s.nodeClients, addr)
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
func (s *scout) askSentinels() error {
	type view struct {
		addr  string
		epoch int64
		err   error
	}
	cfg := s.target.cfg.Upstream.Sentinel
	views := make([]view, len(cfg.Addrs))
	var asking sync.WaitGroup
	for i, addr := range cfg.Addrs {
		if s.sentinels[i] == nil {
			s.sentinels[i] = redis.NewSentinelClient(s.target.controlOptions(addr, "", s.target.sentinelPassword))
		}
		asking.Go(func() {
			info, err := s.sentinels[i].Master(s.ctx, cfg.Master).Result()
			var master []string
			if err == nil {
				master, err = s.sentinels[i].GetMasterAddrByName(s.ctx, cfg.Master).Result()
			}
			if err != nil || len(master) != 2 {
				_ = s.sentinels[i].Close()
				s.sentinels[i], views[i] = nil, view{epoch: -1, err: cmp.Or(err, errNoOwner)}
				return
			}
			epoch, _ := strconv.ParseInt(info["config-epoch"], 10, 64)
			views[i] = view{addr: net.JoinHostPort(master[0], master[1]), epoch: epoch}
		})
	}
	asking.Wait()
	best := slices.MaxFunc(views, func(a, b view) int { return cmp.Compare(a.epoch, b.epoch) })
	// If the only sentinel that knew of a failover falls silent, the others must not lead back to the old master.
	if best.err == nil && (best.epoch >= s.epoch || time.Since(s.epochSeen) > epochMemory) {
		s.epoch, s.epochSeen = best.epoch, time.Now()
		s.install(&topology{}, best.addr)
	}
	return best.err
}
