package topology

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
)

// epochMemory outlasts the spread of a failover among the sentinels. It is
// not for ever, because sentinels that are set up anew count from zero.
const epochMemory = 10 * time.Second

// sentinels asks a Sentinel group for its master. One goroutine owns it.
type sentinels struct {
	target  *endpoint.Target
	clients []*redis.SentinelClient
	// believed is the opinion that was last followed, at believedAt.
	believed   opinion
	believedAt time.Time
}

// opinion is what one sentinel says of the master.
type opinion struct {
	addr  string
	epoch int64
	down  bool
	err   error
}

func newSentinels(target *endpoint.Target) *sentinels {
	return &sentinels{target: target, clients: make([]*redis.SentinelClient, len(target.Settings.Sentinel.Addrs))}
}

// master returns the address to use. It is "" only with an error.
func (s *sentinels) master(ctx context.Context) (string, error) {
	opinions := make([]opinion, len(s.clients))
	var asking sync.WaitGroup
	for i := range s.clients {
		asking.Go(func() { opinions[i] = s.ask(ctx, i) })
	}
	asking.Wait()
	best := likeliest(opinions, s.believed.addr)
	if best.err != nil {
		return "", best.err
	}
	// If the only sentinel that knew of a failover falls silent, the others must not lead back to the old master.
	if best.epoch >= s.believed.epoch || time.Since(s.believedAt) > epochMemory {
		s.believed, s.believedAt = best, time.Now()
	}
	return s.believed.addr, nil
}

// likeliest goes by the newest epoch, since during a failover the sentinels disagree. Within an epoch
// it prefers a master that is seen to be up, then the one that most name, then the current one.
func likeliest(opinions []opinion, current string) opinion {
	rank := func(o opinion) []int64 {
		var up, votes, stays int64
		for _, other := range opinions {
			if other.addr != o.addr || other.epoch != o.epoch {
				continue
			}
			votes++
			if !other.down {
				up = 1
			}
		}
		if o.addr == current {
			stays = 1
		}
		return []int64{o.epoch, up, votes, stays}
	}
	return slices.MaxFunc(opinions, func(a, b opinion) int { return slices.Compare(rank(a), rank(b)) })
}

func (s *sentinels) ask(ctx context.Context, i int) opinion {
	cfg := s.target.Settings.Sentinel
	if s.clients[i] == nil {
		s.clients[i] = redis.NewSentinelClient(endpoint.SentinelOptions(s.target, cfg.Addrs[i]))
	}
	info, err := s.clients[i].Master(ctx, cfg.Master).Result()
	var master []string
	if err == nil {
		master, err = s.clients[i].GetMasterAddrByName(ctx, cfg.Master).Result()
	}
	if redis.IsAuthError(err) {
		err = fmt.Errorf("a sentinel refused the login; see upstream.sentinel.username, and password_file or ATOMGATE_SENTINEL_PASSWORD: %w", err)
	}
	if err != nil || len(master) != 2 {
		_ = s.clients[i].Close()
		s.clients[i] = nil
		return opinion{epoch: -1, err: cmp.Or(err, ErrNoOwner)}
	}
	epoch, _ := strconv.ParseInt(info["config-epoch"], 10, 64)
	flags := info["flags"]
	return opinion{
		addr: net.JoinHostPort(master[0], master[1]), epoch: epoch,
		down: strings.Contains(flags, "_down") || strings.Contains(flags, "disconnected"),
	}
}

func (s *sentinels) close() {
	for _, client := range s.clients {
		if client != nil {
			_ = client.Close()
		}
	}
}
