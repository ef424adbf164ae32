package dropin

import (
	"regexp"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

func idOf(c *testredis.Client) string { return c.Do("CLIENT", "ID").String() }

func addrOf(c *testredis.Client) string { return c.Conn.NetConn().LocalAddr().String() }

func TestClientInfoIsAsInRedis(t *testing.T) {
	t.Parallel()
	onBothSides(t, func(t *testing.T, _ *launch.Server, addr string) {
		c, asker := testredis.Dial(t, addr), testredis.Dial(t, addr)
		// redis-py 4.3 fails unless each of these is a number.
		info := " " + c.Do("CLIENT", "INFO").Text
		for field := range strings.FieldsSeq("id fd age idle db sub psub multi qbuf qbuf-free argv-mem obl oll omem tot-mem redir") {
			if !regexp.MustCompile(` ` + field + `=-?\d+\s`).MatchString(info) {
				t.Errorf("%q lacks %s", info, field)
			}
		}
		id := idOf(c)
		expectShown := func(want string) { asker.Expect(want, "CLIENT", "LIST", "ID", id) }
		c.Play("MULTI => OK\nGET k => QUEUED\nGET k => QUEUED")
		expectShown("... flags=x ...db=0 sub=0 psub=0 ...multi=2 ... cmd=get user=default redir=-1...")
		c.Play("DISCARD => OK\nSUBSCRIBE a => [...]\nSUBSCRIBE b => [...]\nPSUBSCRIBE c* => [...]")
		expectShown("... flags=P ...db=0 sub=2 psub=1 ... cmd=psubscribe ...")
		c.Expect("RESET", "RESET")
		expectShown("... flags=N ...db=0 sub=0 psub=0 ...")
	})
}

func TestKillIsAsInRedis(t *testing.T) {
	t.Parallel()
	onBothSides(t, func(t *testing.T, server *launch.Server, addr string) {
		dial := func() *testredis.Client {
			c := testredis.Dial(t, addr)
			c.Expect("PONG", "PING")
			return c
		}
		killer, byID, byAddr, oldStyle, subscriber := dial(), dial(), dial(), dial(), dial()
		subscriber.Expect(`["subscribe" "news" 1]`, "SUBSCRIBE", "news")
		id := idOf(byID)
		byID.SendAll("BLPOP jobs 0", "INCR behind")
		testredis.AwaitBlocked(t, server, 1)

		if list := killer.Do("CLIENT", "LIST", "ID", id).Text; !regexp.MustCompile(`^id=` + id + ` .*flags=b.*\n$`).MatchString(list) {
			t.Errorf("CLIENT LIST ID gave %q", list)
		}
		if list := killer.Do("CLIENT", "LIST", "TYPE", "pubsub").Text; strings.Count(list, "\n") != 1 || !strings.Contains(list, addrOf(subscriber)) {
			t.Errorf("CLIENT LIST TYPE gave %q", list)
		}
		killer.Play(strings.NewReplacer("VICTIM", id, "SELF", idOf(killer), "FIRST", addrOf(byAddr), "SECOND", addrOf(oldStyle)).Replace(`
			CLIENT KILL ID VICTIM TYPE pubsub => 0
			CLIENT KILL ID VICTIM => 1
			CLIENT KILL ID VICTIM => 0
			CLIENT KILL ADDR FIRST => 1
			CLIENT KILL SECOND => OK
			CLIENT KILL SECOND => -ERR No such client
			CLIENT KILL TYPE pubsub => 1
			CLIENT KILL TYPE odd => -ERR Unknown client type 'odd'
			CLIENT KILL COLOUR red => -ERR syntax error
			CLIENT KILL ID SELF => 0
			RPUSH jobs kept => 1
			LLEN jobs => 1
			EXISTS behind => 0
			CLIENT KILL ID SELF SKIPME no => 1`))
		for _, c := range []*testredis.Client{killer, byID, byAddr, oldStyle, subscriber} {
			c.ExpectClosed()
		}
	})
}

func TestUnblockIsAsInRedis(t *testing.T) {
	t.Parallel()
	onBothSides(t, func(t *testing.T, server *launch.Server, addr string) {
		admin, worker := testredis.Dial(t, addr), testredis.Dial(t, addr)
		id := idOf(worker)
		for _, row := range []struct{ command, how, want string }{
			{"BLPOP jobs 0", "TIMEOUT", "nil"},
			{"BLPOP jobs 0", "ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK"},
			{"XREAD BLOCK 0 STREAMS s $", "TIMEOUT", "nil"},
			{"WAIT 1 0", "TIMEOUT", "0"},
		} {
			admin.Expect("0", "CLIENT", "UNBLOCK", id)
			worker.SendAll(row.command, "PING")
			testredis.AwaitBlocked(t, server, 1)
			admin.Expect("1", "CLIENT", "UNBLOCK", id, row.how)
			worker.ExpectAll(t, row.want, "PONG")
		}
		admin.Expect("-ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR", "CLIENT", "UNBLOCK", id, "NOW")
	})
}

func TestUnblockEndsAWaitForALock(t *testing.T) {
	t.Parallel()
	gate := start(t, testredis.Server(t).URL(), patient, "")
	admin, waiter := gate.Dial(t), gate.Dial(t)
	admin.Int("LOCK.ACQUIRE", "job", "holder", "1h")
	id := idOf(waiter)
	for how, want := range map[string]string{"TIMEOUT": "nil", "ERROR": "-UNBLOCKED ..."} {
		waiter.Send("LOCK.ACQUIRE", "job", "waiter", "1h", "WAIT", "1h")
		admin.Await(t, "1", "CLIENT", "UNBLOCK", id, how)
		waiter.ExpectNext(want)
	}
}

func TestWhoMayKill(t *testing.T) {
	t.Parallel()
	gate := startWithUsers(t, testredis.Server(t).URL())
	ops, game, otherGame := login(t, gate, "ops"), login(t, gate, "game"), login(t, gate, "game")

	login(t, gate, "globbed").Play(`
		CLIENT KILL USER ops => -NOPERM ...
		CLIENT UNBLOCK 1 => -NOPERM ...`)
	game.Expect("0", "CLIENT", "KILL", "ID", idOf(ops))
	game.Expect("1", "CLIENT", "KILL", "TYPE", "normal")
	otherGame.ExpectClosed()
	login(t, gate, "named").Expect("1", "CLIENT", "KILL", "USER", "game")
	game.ExpectClosed()
	ops.Expect("PONG", "PING")
}
