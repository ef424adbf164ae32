package memory

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const (
	mib = 1 << 20
	// With this limit, input stops at 40 MiB and large buffers at 30.
	limit = 64 * mib
)

type client struct {
	*Account
	moves, idle, evicted bool
	progress             int64
}

func (c *client) Progress() (int64, bool) {
	if c.moves {
		c.progress++
	}
	return c.progress, !c.idle
}

func (c *client) Evict() { c.evicted = true }

func holding(b *Limiter, size int) *client {
	c := &client{}
	c.Account = b.Open(c)
	c.Charge(size)
	return c
}

// press asks for more than there is, for longer than a client may be stuck.
func press(b *Limiter) {
	for range 2 * StuckAfter / lookEvery {
		b.Open(nil).Fits(limit)
		time.Sleep(lookEvery)
	}
}

func evicted(clients ...*client) (which []bool) {
	for _, c := range clients {
		which = append(which, c.evicted)
	}
	return which
}

func TestOnlyTheLargestStuckClientGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(limit)
		tiny, smaller, larger := holding(b, 1<<10), holding(b, 4*mib), holding(b, 6*mib)
		moving, idle := holding(b, 10*mib), holding(b, 10*mib)
		moving.moves = true
		idle.idle = true

		press(b)
		if got, want := evicted(tiny, smaller, larger, moving, idle), []bool{false, false, true, false, false}; !slices.Equal(got, want) {
			t.Fatalf("while the first has yet to let go: evicted %v, want %v", got, want)
		}
		larger.ReleaseAll()
		press(b)
		if got, want := evicted(tiny, smaller, moving, idle), []bool{false, true, false, false}; !slices.Equal(got, want) {
			t.Fatalf("when that was not enough: evicted %v, want %v", got, want)
		}
	})
}

func TestSmallStuckClientsCountTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(limit)
		var clients []*client
		for range 64 {
			clients = append(clients, holding(b, mib/2))
		}
		press(b)
		if got := evicted(clients...); !slices.Contains(got, true) || !slices.Contains(got, false) {
			t.Fatalf("evicted %v, want enough to make room and no more", got)
		}
	})
}

func TestOneRequestAtATimeOverdraws(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(limit)
		stuck, first, second := holding(b, 4*mib), holding(b, 0), holding(b, 0)
		first.moves = true
		for range 5 {
			first.Reserve(limit)
			time.Sleep(StuckAfter)
		}
		if stuck.evicted {
			t.Fatal("a client was dropped although nobody had to wait")
		}
		if !holding(b, 0).Admit(1 << 10) {
			t.Fatal("the overdraft kept a small request out")
		}

		granted := make(chan bool, 1)
		go func() { granted <- second.Reserve(limit) }()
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

func TestCloseEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(limit)
		first, second := holding(b, 0), holding(b, 0)
		first.moves = true
		first.Reserve(limit)
		time.AfterFunc(time.Second, second.Close)
		if second.Reserve(limit) || b.Used() != limit {
			t.Fatalf("a closed account was granted memory; %d bytes are used", b.Used())
		}
	})
}
