package upstream

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

// atRest is the probe's connection, and the links that are kept.
const atRest = 4

func (f *fake) block(ctx context.Context, t *testing.T, text string) sent {
	lease := f.up.NewBlockingLease(ctx)
	t.Cleanup(lease.Close)
	return f.send(Route{Lease: lease}, pop("HOLD", text))
}

func TestIdleLinksClose(t *testing.T) {
	withFake(t, roomy, func(t *testing.T, f *fake) {
		for db := range 16 {
			f.send(Route{Mode: link.Mode{DB: db}}, write("ECHO", "x")).expect(t, "x")
		}
		if n := f.connections(); n < 16 {
			t.Fatalf("%d connections for 16 lanes", n)
		}
		time.Sleep(link.IdleLife + 2*timeout)
		if n := f.connections(); n != atRest {
			t.Errorf("%d connections are left, want %d", n, atRest)
		}
	})
}

func TestLanesTakeTurnsWithFewLinks(t *testing.T) {
	withFake(t, atRest, func(t *testing.T, f *fake) {
		// With one link left, even scripts still run.
		for _, places := range []int{atRest, 2} {
			f.locked(func() { f.maxClients = places })
			f.up.Topology.Map().Masters()[0].Pool.Renew()
			var all []sent
			for db := range 16 {
				for _, c := range []*call.Call{read("ECHO", "x"), write("ECHO", "x"), pop("ECHO", "x")} {
					all = append(all, f.send(Route{Mode: link.Mode{DB: db}}, c))
				}
			}
			for _, s := range all {
				s.expect(t, "x")
			}
		}
	})
}

func TestBlockedClientsNeverKeepOutThePush(t *testing.T) {
	withFake(t, atRest+2, func(t *testing.T, f *fake) {
		ctx, leave := context.WithCancel(t.Context())
		first := f.block(t.Context(), t, "first")
		second := f.block(ctx, t, "second")
		third := f.block(t.Context(), t, "third")
		time.Sleep(time.Minute)
		if n := f.runs("HOLD"); n != 2 || !third.waiting() {
			t.Fatalf("%d of 3 are blocked in a server that has 2 places for them", n)
		}
		for _, c := range []*call.Call{read("ECHO", "x"), write("ECHO", "x"), pop("ECHO", "x")} {
			f.send(Route{}, c).expect(t, "x")
		}
		watch := Route{Lease: f.up.NewLease(t.Context(), link.Held)}
		f.send(watch, read("WATCH", "k")).expectFailure(t, call.NotRun, "maxclients")

		leave()
		second.expectFailure(t, call.Unknown, "closed")
		time.Sleep(timeout)
		f.release()
		first.expect(t, "first")
		third.expect(t, "third")
	})
}

func TestBatchesQueueForTheLinksThatAreLent(t *testing.T) {
	const lent, turns = 256, 4
	withFake(t, roomy, func(t *testing.T, f *fake) {
		var all []sent
		for range lent * turns {
			all = append(all, f.send(Route{}, pop("HOLD", "x")))
		}
		// Together the turns take longer than the timeout, which is for a queue that stands still.
		for turn := range turns {
			time.Sleep(timeout / 2)
			if n := f.runs("HOLD"); n != lent*(turn+1) {
				t.Fatalf("%d have been sent in turn %d", n, turn)
			}
			f.release()
			for _, s := range all[lent*turn : lent*(turn+1)] {
				s.expect(t, "x")
			}
		}
		f.locked(func() {
			if f.mostDialling > 8 {
				t.Errorf("%d dials were under way at once", f.mostDialling)
			}
		})
	})
}

// uploader has sent all of a request, so its memory does not wait for it.
type uploader struct{ evicted atomic.Bool }

func (*uploader) Progress() (int64, bool) { return 0, false }
func (*uploader) Left() bool              { return false }
func (u *uploader) Evict()                { u.evicted.Store(true) }

func TestAnOverdraftThatWaitsForALink(t *testing.T) {
	const limit = 1 << 20
	for name, test := range map[string]struct {
		use     link.Use
		evicted bool
	}{
		"is kept while Redis holds up the batch before it": {link.Lent, false},
		"is dropped if a client would have to give way":    {link.Held, true},
	} {
		withFake(t, atRest, func(t *testing.T, f *fake) {
			f.send(Route{Patience: forever}, pop("HOLD", "x"))
			var client uploader
			limiter := memory.New(limit)
			account := limiter.Open(&client)
			account.Reserve(limit)
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			pool := f.up.Topology.Map().Masters()[0].Pool
			go func() { _, _ = pool.Take(ctx, link.Mode{}, test.use, link.Wait{Patient: forever, Memory: account}) }()
			for range 2 * memory.StuckAfter / link.LongestTick {
				limiter.Open(nil).Demand(limit)
				time.Sleep(link.LongestTick)
			}
			if client.evicted.Load() != test.evicted {
				t.Errorf("%s: evicted is %v", name, !test.evicted)
			}
		})
	}
}
