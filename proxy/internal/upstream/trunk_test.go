package upstream

import (
	"context"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/call"
)

const roomy = 10_000

func TestALoneLargeReplyTakesItsTrunk(t *testing.T) {
	withFake(t, roomy, func(t *testing.T, f *fake) {
		f.send(Route{}, read("LARGE")).expect(t, largeValue)
		if n := f.runs("LARGE"); n != 1 {
			t.Errorf("it was sent %d times", n)
		}
		f.send(Route{}, read("ECHO", "next")).expect(t, "next")
	})
}

func TestReadsBehindALargeReplyAreSentAgain(t *testing.T) {
	withFake(t, roomy, func(t *testing.T, f *fake) {
		thaw := f.freeze()
		large := f.send(Route{}, read("LARGE"))
		behind := f.send(Route{}, read("ECHO", "small"))
		thaw()
		behind.expect(t, "small")
		large.expect(t, largeValue)
		if n := f.runs("LARGE"); n != 2 {
			t.Errorf("the large read was sent %d times, want once more on its own link", n)
		}
	})
}

func TestABrokenLinkCostsOnlyThoseThatShareIt(t *testing.T) {
	withFake(t, roomy, func(t *testing.T, f *fake) {
		shared := f.send(Route{}, write("HOLD", "shared"))
		own := f.send(Route{}, pop("HOLD", "own"))
		f.send(Route{}, pop("BREAK")).expectFailure(t, call.Unknown, "closed")
		f.send(Route{}, read("BREAK")).expectFailure(t, call.NotRun, "twice")
		f.release()
		shared.expect(t, "shared")
		own.expect(t, "own")
		f.send(Route{}, write("BREAK")).expectFailure(t, call.Unknown, "closed")
		if n := f.runs("BREAK"); n != 4 {
			t.Errorf("%d were sent, want each write once and the read twice", n)
		}
	})
}

func TestAPausedWriteIsNoOutage(t *testing.T) {
	withFake(t, roomy, func(t *testing.T, f *fake) {
		hasty := f.send(Route{}, write("HOLD", "hasty"))
		patient := f.send(Route{Patience: forever}, write("HOLD", "patient"))
		for range 30 {
			began := time.Now()
			f.send(Route{}, read("ECHO", "read")).expect(t, "read")
			if took := time.Since(began); took > timeout/10 || f.up.Ready() != nil {
				t.Fatalf("a read took %v; ready: %v", took, f.up.Ready())
			}
			time.Sleep(timeout / 10)
		}
		hasty.expectFailure(t, call.Unknown, "upstream.timeout")
		f.release()
		patient.expect(t, "patient")
	})
}

func TestAStallEndsOnlyTheWaitsThatHaveNoPatience(t *testing.T) {
	withFake(t, roomy, func(t *testing.T, f *fake) {
		thaw := f.freeze()
		ctx, leave := context.WithCancel(t.Context())
		before := f.send(Route{Patience: forever}, write("ECHO", "before"))
		f.send(Route{}, write("ECHO", "hasty")).expectFailure(t, call.Unknown, "upstream.timeout")
		time.Sleep(3 * timeout)
		during := f.send(Route{Patience: forever}, pop("ECHO", "during"))
		leaver := f.send(Route{Patience: Until(ctx)}, write("SET", "left"))
		f.send(Route{}, write("SET", "hasty")).expectFailure(t, call.NotRun, "does not answer")
		time.Sleep(time.Minute)
		leave()
		leaver.expectFailure(t, call.NotRun, "does not answer")
		thaw()
		before.expect(t, "before")
		during.expect(t, "during")
		if n := f.runs("SET"); n != 0 {
			t.Errorf("%d writes ran after they were said not to", n)
		}
	})
}

func TestAPanicOverAReplyBreaksOnlyItsLink(t *testing.T) {
	withFake(t, roomy, func(t *testing.T, f *fake) {
		f.send(Route{}, &call.Call{Script: folding, Native: buggy}).expectFailure(t, call.Unknown, "could not be read")
		f.send(Route{}, write("ECHO", "next")).expect(t, "next")
	})
}
