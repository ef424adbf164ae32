package status

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// memory is what a master says of its own. Max is 0 if it has no limit, or does not tell.
type memory struct {
	Used, Max uint64
	Policy    string
}

// Evicts reports whether locks and counts may be thrown out.
func (m memory) Evicts() bool {
	return strings.HasPrefix(m.Policy, "allkeys") || strings.HasPrefix(m.Policy, "volatile")
}

// Full reports that writes are refused.
func (m memory) Full() bool { return m.Max > 0 && m.Used > m.Max && !m.Evicts() }

// readMemory asks the masters, since one that is full would otherwise look well between two writes.
func (p *Page) readMemory(context.Context) (map[string]memory, error) {
	var questions []*call.Call
	for _, m := range p.Upstream.Masters() {
		if m.Problem == "" {
			questions = append(questions, &call.Call{Frame: resp.Command("INFO", "memory"), Addr: m.Addr, ReadOnly: true})
		}
	}
	if questions == nil {
		return nil, nil
	}
	p.Upstream.Do(p.Upstream.FirstMode(), questions...)
	all := map[string]memory{}
	for _, q := range questions {
		number := func(field string) uint64 {
			n, _ := strconv.ParseUint(q.Reply.InfoField(field), 10, 64)
			return n
		}
		used := number("used_memory")
		all[q.Addr] = memory{used - min(number("mem_not_counted_for_evict"), used), number("maxmemory"), q.Reply.InfoField("maxmemory_policy")}
	}
	return all, nil
}

type masterRow struct {
	upstream.Master
	memory
}

type redisView struct {
	// Version is "" until Redis has been reached.
	Version            string
	Embedded, TLS      bool
	Trying, Shortfalls []string
	Masters            []masterRow
	// Slow is set if the masters did not answer in time for this view.
	Slow bool
}

func newRedisView(facts *upstream.Facts, masters []upstream.Master, memories reading[map[string]memory]) redisView {
	facts = cmp.Or(facts, &upstream.Facts{})
	v := redisView{Version: facts.Version, Slow: memories.Problem != nil}
	for _, m := range masters {
		row := masterRow{Master: m}
		if !v.Slow {
			row.memory = memories.Value[m.Addr]
		}
		row.Policy = cmp.Or(row.Policy, facts.EvictionPolicy)
		v.Masters = append(v.Masters, row)
	}
	return v
}

// addrs lists the masters that have some fault.
func (v redisView) addrs(faulty func(masterRow) bool) (all []string) {
	for _, m := range v.Masters {
		if faulty(m) {
			all = append(all, m.Addr)
		}
	}
	return all
}
