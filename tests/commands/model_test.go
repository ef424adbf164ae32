package commands_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/big"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/atomgate/atomgate/internal/testredis"
)

// The seed is fixed so that runs are alike; -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	if err := cmp.Or(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// machine is one random sequence of commands on an id of its own.
type machine struct {
	*rapid.T
	conn *testredis.Conn
	id   string
}

func (m machine) expect(want, format string, args ...string) testredis.Reply {
	m.Helper()
	line := strings.ReplaceAll(format, "$", m.id) + " " + strings.Join(args, " ")
	reply, err := m.conn.Do(words(line)...)
	if err != nil || !reply.Matches(want) {
		m.Fatalf("%s: got %v and %v, want %s", line, reply, err, want)
	}
	return reply
}

func pick[T comparable](m machine, from ...T) T { return rapid.SampledFrom(from).Draw(m.T, "pick") }

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

func oneIf(holds bool) string {
	if holds {
		return "1"
	}
	return "0"
}

func TestModels(t *testing.T) {
	t.Parallel()
	gate := startDeclared(t, stores["server"](t))
	for name, model := range map[string]func(machine) func(){
		"quota": quotaModel, "throttle": throttleModel, "counter": counterModel, "board": boardModel, "lock": lockModel,
	} {
		t.Run(name, func(t *testing.T) {
			conn := gate.Dial(t).Conn
			rapid.Check(t, func(t *rapid.T) {
				step := model(machine{t, conn, freshID()})
				t.Repeat(map[string]func(*rapid.T){"step": func(*rapid.T) { step() }})
			})
		})
	}
}

// quotaModel takes from large (10 in 5h), alone or with small (2 in 1h).
func quotaModel(m machine) func() {
	type receipt struct {
		args, reply string
		cost        int64
		windows     map[string]int
	}
	limits, used, window := map[string]int64{"large": 10, "small": 2}, map[string]int64{}, map[string]int{}
	receipts := map[string]*receipt{}
	return func() {
		id := pick(m, "a", "b", "c", "d", "e", "f")
		r := receipts[id]
		switch verb := pick(m, "TAKE", "TAKE", "TAKE ID", "TAKE ID", "PEEK", "REFUND", "REFUND", "RESET"); verb {
		case "RESET":
			name := pick(m, "large", "small")
			_, running := used[name]
			m.expect(oneIf(running), "QUOTA.RESET "+name+" $")
			delete(used, name)
			window[name]++
		case "REFUND":
			var back int64
			for name := range limits {
				if r != nil && r.windows[name] == window[name]+1 {
					used[name], back = used[name]-r.cost, r.cost
				}
			}
			if m.expect(itoa(back), "QUOTA.REFUND large $", id); back > 0 {
				r.windows, r.reply = nil, "-ERR this ID was refunded..."
			}
		default:
			cost, names := pick[int64](m, 1, 1, 2, 3, 11), []string{"large", "small"}[:pick(m, 1, 2)]
			args := strings.Join(append([]string{"QUOTA." + verb[:4] + " large $ COST " + itoa(cost)}, names[1:]...), " AND ")
			if verb == "TAKE ID" {
				if args += " ID " + id; r != nil && r.args == args {
					m.expect(r.reply, args)
					return
				} else if r != nil {
					m.expect("-ERR this ID was already used...", args)
					return
				}
			}
			left := func(name string) int64 { return limits[name] - used[name] }
			shown, allowed, retry := slices.MinFunc(names, func(a, b string) int { return cmp.Compare(left(a), left(b)) }), true, "0"
			if at := slices.IndexFunc(names, func(name string) bool { return cost > limits[name] }); at >= 0 {
				shown, allowed, retry = names[at], false, "-1"
			} else if at := slices.IndexFunc(names, func(name string) bool { return cost > left(name) }); at >= 0 {
				shown, allowed, retry = names[at], false, "..."
			}
			windows := map[string]int{}
			for _, name := range names {
				if allowed && verb != "PEEK" {
					used[name], windows[name] = used[name]+cost, window[name]+1
				}
			}
			reply := m.expect(fmt.Sprintf("[%s %d %d %s ...]", oneIf(allowed), limits[shown], left(shown), retry), args)
			if allowed && verb == "TAKE ID" {
				receipts[id] = &receipt{args, reply.String(), cost, windows}
			}
		}
	}
}

// throttleModel refills one unit a day, which is never within a test.
func throttleModel(m machine) func() {
	var used int64
	return func() {
		limit, quantity := pick[int64](m, 1, 8, 20), pick[int64](m, 0, 1, 1, 2, 9)
		limited, retry := used+quantity > limit, "-1"
		if !limited {
			used += quantity
		} else if quantity <= limit {
			retry = "..."
		}
		reply := m.expect(fmt.Sprintf("[%s %d %d %s ...]", oneIf(limited), limit, max(limit-used, 0), retry), "CL.THROTTLE $", itoa(limit-1), "1 86400", itoa(quantity))
		days := func(field int) int64 { return (number(reply.Elems[field]) + 86399) / 86400 }
		if days(4) != used || (retry != "-1" && days(3) != used+quantity-limit) {
			m.Fatalf("got %v with %d used", reply, used)
		}
	}
}

func counterModel(m machine) func() {
	var value int64
	edgy := func() int64 {
		return pick[int64](m, 0, 0, 1e11, 1e15, 1<<53, 1e16, 1<<62, math.MaxInt64-2)*pick[int64](m, 1, -1) + pick[int64](m, 0, 1, -1, 2, -2)
	}
	return func() {
		if pick(m, 0, 1, 2, 3) == 0 {
			m.expect(itoa(value), "COUNTER.RESET $")
			value = 0
			return
		}
		by := edgy()
		end := new(big.Int).Add(big.NewInt(value), big.NewInt(by))
		args, want := "COUNTER.INCR $ BY "+itoa(by), end.String()
		if !end.IsInt64() {
			want = "-ERR ...overflow"
		}
		if side := pick(m, 0, -1, 1); side != 0 {
			bound := pick(m, edgy(), value+by-1, value+by, value+by+1)
			if args += map[int]string{-1: " MIN ", 1: " MAX "}[side] + itoa(bound); end.Cmp(big.NewInt(bound)) == side {
				want = "nil"
			}
		}
		if m.expect(want, args).Kind == testredis.Integer {
			value += by
		}
		m.expect(itoa(value), "COUNTER.GET $")
	}
}

func boardModel(m machine) func() {
	kind := pick(m, "plain:", "tied:", "golf:", "race:", "top:", "first:", "lap:")
	is := func(kinds ...string) bool { return slices.Contains(kinds, kind) }
	asc, shared, capped, first := is("golf:", "race:", "lap:"), is("golf:", "tied:"), is("race:", "top:", "lap:"), is("first:", "lap:")
	data := map[bool]string{true: " nil"}[is("lap:")]
	reached, writes := map[string]int{}, 0
	m.id = kind + m.id
	scores, sign := map[string]float64{}, map[bool]int{true: 1, false: -1}[asc]
	text := func(score float64) string { return strconv.FormatFloat(score, 'f', -1, 64) }
	return func() {
		member, score := pick(m, "a", "b", "c", "d", "e", "f"), pick(m, 0, 1, 1, 2, -1, 0.1, 1e12)
		old, had := scores[member]
		verb, changed := pick(m, "ADD", "SUBMIT", "SET", "INCR", "REMOVE"), false
		switch {
		case verb == "REMOVE":
			delete(scores, member)
			m.expect(oneIf(had), "BOARD.REMOVE $", member)
		case verb == "INCR":
			scores[member] += score
			m.expect(strconv.Quote(text(old+score)), "BOARD.INCR $", member, text(score))
		case !had || (verb == "SET" && score != old) || sign*cmp.Compare(score, old) < 0:
			scores[member], changed = score, true
		}
		if writes++; first && (!had || scores[member] != old) {
			reached[member] = writes
		}
		order := slices.SortedFunc(maps.Keys(scores), func(a, b string) int {
			return cmp.Or(sign*cmp.Compare(scores[a], scores[b]), cmp.Compare(reached[a], reached[b]), sign*cmp.Compare(a, b))
		})
		if capped && len(order) > 3 {
			delete(scores, order[3])
			order = order[:3]
		}
		if verb == "ADD" || verb == "SET" {
			m.expect(oneIf(changed && slices.Contains(order, member)), "BOARD."+verb+" $", member, text(score))
		}

		rank := func(place int) int {
			return slices.IndexFunc(order, func(other string) bool {
				return other == order[place] || (shared && scores[other] == scores[order[place]])
			})
		}
		if at := slices.Index(order, member); verb == "SUBMIT" && at < 0 {
			m.expect("[0 nil nil 3]", "BOARD.SUBMIT $", member, text(score))
		} else if verb == "SUBMIT" {
			m.expect(fmt.Sprintf("[%s %d %q %d]", oneIf(changed), rank(at), text(scores[member]), len(order)), "BOARD.SUBMIT $", member, text(score))
		}
		entries := func(keep func(place int) bool) string {
			var kept []string
			for place, name := range order {
				if keep(place) {
					kept = append(kept, fmt.Sprintf("[%d %q %q%s]", rank(place), name, text(scores[name]), data))
				}
			}
			return "[" + strings.Join(kept, " ") + "]"
		}
		n, offset, at := pick(m, 0, 1, 2, 9), pick(m, 0, 1, 3), slices.Index(order, member)
		m.expect(entries(func(p int) bool { return p >= offset && p < offset+n }), "BOARD.TOP $", strconv.Itoa(n), "OFFSET", strconv.Itoa(offset))
		m.expect(entries(func(p int) bool { return at >= 0 && p >= at-n && p <= at+n }), "BOARD.AROUND $", member, strconv.Itoa(n))
		m.expect(entries(func(p int) bool { return order[p] < "d" }), "BOARD.AMONG $ c a b")
		if at >= 0 {
			m.expect(strconv.Itoa(rank(at)), "BOARD.RANK $", member)
		}
	}
}

func lockModel(m machine) func() {
	var holder string
	var fence int64
	return func() {
		token := pick(m, "a", "b", "c")
		switch verb := pick(m, "ACQUIRE", "ACQUIRE", "RELEASE", "EXTEND", "expire"); {
		case verb == "expire":
			m.expect(oneIf(holder != ""), "PEXPIREAT {$}:lock 1")
			holder = ""
		case verb == "EXTEND":
			m.expect(oneIf(holder == token), "LOCK.EXTEND $", token, "1h")
		case verb == "RELEASE":
			if m.expect(oneIf(holder == token), "LOCK.RELEASE $", token); holder == token {
				holder = ""
			}
		case holder == "":
			next := number(m.expect("...", "LOCK.ACQUIRE $", token, "1h"))
			if next <= fence {
				m.Fatalf("fence %d came after %d", next, fence)
			}
			holder, fence = token, next
		case holder == token:
			m.expect(itoa(fence), "LOCK.ACQUIRE $", token, "1h")
		default:
			m.expect("nil", "LOCK.ACQUIRE $", token, "1h")
		}
		if holder == "" {
			m.expect("nil", "LOCK.INFO $")
		} else {
			m.expect("["+itoa(fence)+" ...]", "LOCK.INFO $")
		}
	}
}
