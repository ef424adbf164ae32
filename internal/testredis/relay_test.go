package testredis

import (
	"errors"
	"io"
	"os"
	"strings"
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

func TestHoldReplyAfterLetsTheStartPass(t *testing.T) {
	relay, c, direct := relayed(t)
	const size = 1 << 20
	direct.Int("SETRANGE", "marked", "1048575", "x")
	trap := relay.HoldReplyAfter("marked", size/2)
	c.Send("GET", "marked")
	_, err := io.CopyN(io.Discard, c.Conn.NetConn(), size/4)
	Must(t, err)
	trap.Wait()
	relay.CutAll()
	if more, _ := io.Copy(io.Discard, c.Conn.NetConn()); more > size/4 {
		t.Fatalf("%d bytes passed, want at most %d", size/4+more, size/2)
	}
}

func TestHoldRequestStopsWhatFollowsTheMarker(t *testing.T) {
	relay, c, direct := relayed(t)
	trap := relay.HoldRequest("marked")
	c.Expect("1", "INCR", "marked")
	trap.Wait()
	c.Send("INCR", "marked")
	expectSilence(t, c)
	direct.Expect(`"1"`, "GET", "marked")
	trap.Release()
	c.ExpectNext("2")
}

func TestCutSilentlyAndRetarget(t *testing.T) {
	relay, c, direct := relayed(t)
	c.Expect("1", "INCR", "n")
	relay.CutSilently()
	c.Send("INCR", "n")
	expectSilence(t, c)
	direct.Expect(`"1"`, "GET", "n")
	c.Close()
	Eventually(t, "no link to be open", func() bool { return relay.Open() == 0 })

	relay.Retarget(Server(t).Addr())
	Dial(t, relay.Addr()).Expect("nil", "GET", "n")
}

func TestThrottleSlowsBothDirectionsAndBytesAreCounted(t *testing.T) {
	relay := NewRelay(t, Server(t).Addr())
	relay.Throttle(100_000)
	c := Dial(t, relay.Addr())
	request := Encode("ECHO", strings.Repeat("x", 5000))
	began := time.Now()
	c.Write(request)
	c.ExpectNext(`"x...x"`)
	if took := time.Since(began); took < 100*time.Millisecond {
		t.Errorf("10,000 bytes took only %v", took)
	}
	if relay.Requested() != len(request) {
		t.Errorf("%d bytes were counted, want %d", relay.Requested(), len(request))
	}
}

func TestDelayClosesKeepsALinkOpenAfterItsLastReply(t *testing.T) {
	relay, c, _ := relayed(t)
	const delay = 50 * time.Millisecond
	relay.DelayCloses(delay)
	began := time.Now()
	c.Expect("OK", "QUIT")
	c.ExpectClosed()
	if took := time.Since(began); took < delay {
		t.Errorf("the close came after only %v", took)
	}
}
