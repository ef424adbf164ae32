package local

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/session"
)

// killWait bounds the wait for killed clients to let go of Redis.
const killWait = time.Second

// describe gives the fields of Redis 7.2, since clients fail on one that is missing. Any goroutine may call it.
func describe(c *conn.Conn) string {
	// These describe Redis's socket and buffers, which have no counterpart here.
	const unused = "qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll=0 omem=0"
	id, activity := c.Shown(), &c.Activity
	command, at := c.Last()
	redirect := -1
	if activity.Tracking.Load() {
		redirect = 0
	}
	var line strings.Builder
	fmt.Fprintf(&line, "id=%d addr=%s laddr=%s fd=-1 name=%s ", c.ID, c.Wire.RemoteAddr(), c.Wire.LocalAddr(), id.Name)
	fmt.Fprintf(&line, "age=%d idle=%d flags=%s db=%d ", ageOf(c), int64(time.Since(at).Seconds()), flagsOf(c), id.Mode.DB)
	fmt.Fprintf(&line, "sub=%d psub=%d ssub=%d ", activity.Channels.Load(), activity.Patterns.Load(), activity.ShardChannels.Load())
	fmt.Fprintf(&line, "multi=%d %s tot-mem=%d events=r ", activity.Transaction.Load()-1, unused, c.Wire.Held())
	fmt.Fprintf(&line, "cmd=%s user=%s redir=%d ", cmp.Or(strings.ToLower(command), "NULL"), userOf(c), redirect)
	fmt.Fprintf(&line, "resp=%d lib-name=%s lib-ver=%s\n", protocolOf(id.Mode), id.LibName, id.LibVersion)
	return line.String()
}

func ageOf(c *conn.Conn) int64   { return int64(time.Since(c.Connected).Seconds()) }
func userOf(c *conn.Conn) string { return cmp.Or(c.Shown().User, defaultUser) }

func flagsOf(c *conn.Conn) (flags string) {
	if c.Activity.Subscribed.Load() {
		flags += "P"
	}
	if c.Activity.Transaction.Load() > 0 {
		flags += "x"
	}
	if c.Activity.Blocked() {
		flags += "b"
	}
	if c.Activity.Tracking.Load() {
		flags += "t"
	}
	return cmp.Or(flags, "N")
}

func describeSelf(c *session.Session, _ *gate.Request) error {
	c.Out.Verbatim(describe(c.Conn))
	return nil
}

// filter picks connections.
type filter func(*conn.Conn) bool

// find returns the connections that pass every filter. A limited user finds only its own, since names often hold ids.
func find(c *session.Session, filters ...filter) []*conn.Conn {
	seesAll := c.User == nil || !c.User.Limited
	return slices.DeleteFunc(c.Sidecar.Clients(), func(other *conn.Conn) bool {
		visible := !other.Activity.Ended.Load() && (seesAll || other.Shown().User == c.Identity.User)
		return !visible || slices.ContainsFunc(filters, func(passes filter) bool { return !passes(other) })
	})
}

func withID(ids ...[]byte) (filter, error) {
	wanted := map[int64]bool{}
	for _, text := range ids {
		id, ok := resp.ParseInt(text)
		if !ok {
			return nil, errs.ErrNotInt
		}
		wanted[id] = true
	}
	return func(c *conn.Conn) bool { return wanted[c.ID] }, nil
}

func ofType(name []byte) (filter, error) {
	switch strings.ToLower(string(name)) {
	case "normal":
		return func(c *conn.Conn) bool { return !c.Activity.Subscribed.Load() }, nil
	case "pubsub":
		return func(c *conn.Conn) bool { return c.Activity.Subscribed.Load() }, nil
	case "master", "replica", "slave":
		return func(*conn.Conn) bool { return false }, nil
	}
	return nil, errs.Bad("Unknown client type " + errs.Quote(name))
}

func atAddr(addr []byte) filter {
	return func(c *conn.Conn) bool { return c.Wire.RemoteAddr().String() == string(addr) }
}

func listClients(c *session.Session, r *gate.Request) (err error) {
	wanted := func(*conn.Conn) bool { return true }
	switch args := r.Args[2:]; {
	case len(args) == 0:
	case len(args) == 2 && catalog.Is(args[0], "TYPE"):
		wanted, err = ofType(args[1])
	case len(args) > 1 && catalog.Is(args[0], "ID"):
		wanted, err = withID(args[1:]...)
	default:
		err = errs.ErrSyntax
	}
	if err != nil {
		return err
	}
	var lines strings.Builder
	for _, other := range find(c, wanted) {
		lines.WriteString(describe(other))
	}
	c.Out.Verbatim(lines.String())
	return nil
}

func kill(c *session.Session, r *gate.Request) error {
	args := r.Args[2:]
	if len(args) == 1 {
		victims := find(c, atAddr(args[0]))
		if len(victims) == 0 {
			return errs.Bad("No such client")
		}
		cutOff(c, victims)
		c.Out.Raw(resp.OK)
		return nil
	}
	filters, err := readKillFilters(c, args)
	if err != nil {
		return err
	}
	victims := find(c, filters...)
	cutOff(c, victims)
	c.Out.Int(int64(len(victims)))
	return nil
}

func readKillFilters(c *session.Session, args [][]byte) (filters []filter, err error) {
	if len(args)%2 != 0 {
		return nil, errs.ErrSyntax
	}
	skipMe := true
	for pair := range slices.Chunk(args, 2) {
		if name, value := pair[0], pair[1]; !catalog.Is(name, "SKIPME") {
			next, err := killFilter(name, value)
			if err != nil {
				return nil, err
			}
			filters = append(filters, next)
		} else if skipMe = catalog.Is(value, "YES"); !skipMe && !catalog.Is(value, "NO") {
			return nil, errs.ErrSyntax
		}
	}
	return append(filters, func(other *conn.Conn) bool { return !skipMe || other != c.Conn }), nil
}

func killFilter(name, value []byte) (filter, error) {
	switch strings.ToUpper(string(name)) {
	case "ID":
		return withID(value)
	case "TYPE":
		return ofType(value)
	case "ADDR":
		return atAddr(value), nil
	case "LADDR":
		return func(other *conn.Conn) bool { return other.Wire.LocalAddr().String() == string(value) }, nil
	case "USER":
		return func(other *conn.Conn) bool { return userOf(other) == string(value) }, nil
	case "MAXAGE":
		age, ok := resp.ParseInt(value)
		if !ok || age <= 0 {
			return nil, errs.Bad("maxage should be greater than 0")
		}
		return func(other *conn.Conn) bool { return ageOf(other) >= age }, nil
	}
	return nil, errs.ErrSyntax
}

// cutOff returns when the victims have let go of Redis, so that one which was blocked swallows no later push.
func cutOff(c *session.Session, victims []*conn.Conn) {
	others := slices.DeleteFunc(slices.Clone(victims), func(victim *conn.Conn) bool { return victim == c.Conn })
	if len(others) < len(victims) {
		c.HangUp()
	}
	anyBlocked := slices.ContainsFunc(others, func(other *conn.Conn) bool { return other.Activity.Blocked() })
	for _, victim := range others {
		victim.Wire.Cut()
	}
	deadline := time.Now().Add(killWait)
	for _, victim := range others {
		for !victim.Activity.Ended.Load() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
	if anyBlocked {
		pingMasters(c)
	}
}

// pingMasters returns when Redis has had a turn in which to notice the links that were closed before.
func pingMasters(c *session.Session) {
	var pings []*call.Call
	for _, master := range c.Services.Upstream.Masters() {
		pings = append(pings, &call.Call{Frame: resp.Command("PING"), Addr: master.Addr, ReadOnly: true})
	}
	c.Services.Upstream.Do(c.Identity.Mode, pings...)
}

func unblock(c *session.Session, r *gate.Request) error {
	args := r.Args[2:]
	withError := len(args) == 2 && catalog.Is(args[1], "ERROR")
	switch {
	case len(args) > 2:
		return errs.ErrSyntax
	case len(args) == 2 && !withError && !catalog.Is(args[1], "TIMEOUT"):
		return errs.Bad("CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	named, err := withID(args[0])
	if err != nil {
		return err
	}
	var count int64
	for _, other := range find(c, named) {
		ended, err := other.Activity.Unblock(withError)
		if err != nil {
			return err
		}
		if ended {
			count++
		}
	}
	c.Out.Int(count)
	return nil
}
