package testredis

import (
	"errors"
	"os"
	"testing"
	"time"
)

func relayed(t *testing.T) (relay *Relay, through, direct *Client) {
	t.Helper()
	s := Server(t)
	relay = NewRelay(t, s.Addr())
	through = Dial(t, relay.Addr())
	through.Expect("PONG", "PING")
	return relay, through, Dial(t, s.Addr())
}

func expectSilence(t *testing.T, c *Client) {
	t.Helper()
	if reply, err := c.Conn.ReadWithin(20 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v and error %v, want silence", reply, err)
	}
}

func TestCutReplyRunsTheRequestAndSpringsOnce(t *testing.T) {
	relay, c, direct := relayed(t)
	trap := relay.CutReply("marked")
	c.Expect("1", "INCR", "other")
	c.Send("INCR", "marked")
	c.ExpectClosed()
	trap.Wait()
	direct.Expect(`"1"`, "GET", "marked")
	Dial(t, relay.Addr()).Expect("2", "INCR", "marked")
}

func TestMarkerIsFoundAcrossReads(t *testing.T) {
	relay, c, _ := relayed(t)
	relay.CutReply("marked")
	c.Write("PING\r\nINCR mar")
	c.ExpectNext("PONG")
	c.Write("ked\r\n")
	c.ExpectClosed()
}

func TestHoldReplyStallsOneLinkUntilReleased(t *testing.T) {
	relay, c, _ := relayed(t)
	trap := relay.HoldReply("marked")
	c.Send("INCR", "marked")
	trap.Wait()
	Dial(t, relay.Addr()).Expect("2", "INCR", "marked")
	expectSilence(t, c)
	trap.Release()
	c.ExpectNext("1")
	c.Expect("PONG", "PING")
}

func TestStallLosesNothing(t *testing.T) {
	relay, c, direct := relayed(t)
	relay.Stall()
	c.Send("INCR", "n")
	expectSilence(t, c)
	direct.Expect("nil", "GET", "n")
	relay.Resume()
	c.ExpectNext("1")
}

func TestRefuseCutAndCount(t *testing.T) {
	relay, c, _ := relayed(t)
	relay.Refuse()
	Eventually(t, "a dial to fail", func() bool {
		conn, err := Connect(relay.Addr())
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
	c.Expect("PONG", "PING")

	relay.Admit()
	Dial(t, relay.Addr()).Expect("PONG", "PING")
	if relay.Open() != 2 {
		t.Fatalf("%d links are open, want 2", relay.Open())
	}
	relay.CutAll()
	c.ExpectClosed()
	Eventually(t, "no link to be open", func() bool { return relay.Open() == 0 })
	if relay.Accepted() != 2 {
		t.Fatalf("%d links were accepted, want 2", relay.Accepted())
	}
}
