package memory

import (
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	mib = 1 << 20
	// With this limit, buffers share 40 MiB.
	limit = 64 * mib
)

type client struct {
	*Account
	// moves is set for one that makes progress, and served for one that waits for Redis.
	moves, served bool
	left, evicted atomic.Bool
	progress      int64
}

func (c *client) Progress() (int64, bool) {
	if c.moves {
		c.progress++
	}
	return c.progress, !c.served
}

func (c *client) Left() bool { return c.left.Load() }

func (c *client) Evict() {
	c.evicted.Store(true)
	c.Close()
	c.ReleaseAll()
}

func holding(l *Limiter, size int) *client {
	c := &client{}
	c.Account = l.Open(c)
	c.Charge(size)
	return c
}

func moving(l *Limiter) *client {
	c := holding(l, 0)
	c.moves = true
	return c
}

// press asks for n bytes, for longer than a client may be stuck.
func press(l *Limiter, n int) {
	for range 2 * StuckAfter / lookEvery {
		l.Open(nil).Demand(n)
		time.Sleep(lookEvery)
	}
}

func evicted(clients ...*client) (which []bool) {
	for _, c := range clients {
		which = append(which, c.evicted.Load())
	}
	return which
}

// reserving asks for n bytes in the background.
func reserving(c *client, n int) chan bool {
	granted := make(chan bool, 1)
	go func() { granted <- c.Reserve(n) }()
	return granted
}

func TestOnlyTheLargestStuckClientGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(limit)
		tiny, smaller, larger := holding(l, 2*Allowance), holding(l, 4*mib), holding(l, 6*mib)
		busy, served := holding(l, 15*mib), holding(l, 15*mib)
		busy.moves = true
		served.served = true

		press(l, mib)
		if got, want := evicted(tiny, smaller, larger, busy, served), []bool{false, false, true, false, false}; !slices.Equal(got, want) {
			t.Fatalf("evicted %v, want %v", got, want)
		}
		press(l, limit)
		if got, want := evicted(tiny, smaller, busy, served), []bool{false, true, false, false}; !slices.Equal(got, want) {
			t.Fatalf("when that was not enough: evicted %v, want %v", got, want)
		}
	})
}

func TestSmallStuckClientsCountTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(limit)
		var clients []*client
		for range 80 {
			clients = append(clients, holding(l, mib/2))
		}
		press(l, mib)
		if got := evicted(clients...); !slices.Contains(got, true) || !slices.Contains(got, false) {
			t.Fatalf("evicted %v, want enough to make room and no more", got)
		}
	})
}

func TestLargeHoldersLeaveRoomForSmallerOnes(t *testing.T) {
	l := New(limit)
	for range 10 {
		for c := moving(l); c.Fits(mib); {
			c.Charge(mib)
		}
	}
	if !moving(l).Fits(100 << 10) {
		t.Fatalf("ten clients took %d bytes, and left no room for 100 KiB", l.Used())
	}
}

func TestOneRequestAtATimeOverdraws(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(limit)
		first, second := moving(l), moving(l)
		first.Reserve(limit)
		first.Reserve(limit)
		if !moving(l).Fits(20 * mib) {
			t.Fatal("the overdraft was held against another client")
		}
		granted := reserving(second, limit)
		time.Sleep(time.Minute)
		if len(granted) > 0 {
			t.Fatal("two requests overdrew at once")
		}
		first.ReleaseAll()
		if !<-granted {
			t.Fatal("the second request was refused")
		}
	})
}

func TestTheOverdraftIsNotKept(t *testing.T) {
	for name, test := range map[string]struct {
		set     func(holder, other *client)
		evicted bool
	}{
		"by a client that stops":    {func(holder, _ *client) { holder.moves = false }, true},
		"once it is needed no more": {func(_, other *client) { other.ReleaseAll() }, false},
		"through a blocked command": {func(holder, _ *client) {
			holder.moves = false
			holder.served = true
			holder.Block()
		}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := New(limit)
			other, holder := moving(l), moving(l)
			other.Charge(40 * mib)
			holder.Reserve(mib / 4)
			test.set(holder, other)
			granted := reserving(moving(l), limit)
			time.Sleep(2 * StuckAfter)
			if len(granted) == 0 || holder.evicted.Load() != test.evicted {
				t.Errorf("%s: passed on %v, evicted %v", name, len(granted) > 0, holder.evicted.Load())
			}
			holder.ReleaseAll()
			<-granted
		})
	}
}

func TestAWaitEndsWithItsClient(t *testing.T) {
	for name, end := range map[string]func(*client){
		"closed": func(c *client) { c.Close() },
		"left":   func(c *client) { c.left.Store(true) },
	} {
		synctest.Test(t, func(t *testing.T) {
			l := New(limit)
			first, second := moving(l), moving(l)
			first.Reserve(limit)
			time.AfterFunc(time.Second, func() { end(second) })
			if second.Reserve(limit) || l.Used() != limit {
				t.Errorf("%s: the client was granted memory; %d bytes are used", name, l.Used())
			}
		})
	}
}

func TestMain(m *testing.M) {
	// The race detector has one context for all timers of a synctest bubble, and crashes if two threads fire them at once.
	runtime.GOMAXPROCS(1)
	m.Run()
}
