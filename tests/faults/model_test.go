package faults

import (
	"fmt"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	// limit bounds every counter and quota, low enough that most keys reach it.
	limit = 20
	// places is the MAX of every semaphore, and tokens how many compete for a hold.
	places, tokens = 2, 3
	// refused stands for a nil reply or a denial.
	refused = -1
	// never is when an operation of unknown outcome returns, so it may take effect at any later time, or not at all.
	never = int64(1) << 62
)

type verb int

const (
	add verb = iota
	spin
	read
	acquire
	release
	// enter and leave are a semaphore's, begin, finish and abort a once-record's, and submit a board's.
	enter
	leave
	begin
	finish
	abort
	submit
	// weigh is enter for a token whose number says its cost, and evict the break of any hold.
	weigh
	evict
)

// roomy is the MAX of a weighted semaphore. Token 1 costs one place, token 2 two, and token 3 all.
const roomy = tokens

// input is one operation on a key. Its n is an amount, the number of a lock's token, or the fence to break.
type input struct {
	verb verb
	n    int64
}

// output is the total after an add or a read, a best score, a fence, the 1 or 0 of other writes, or doneBy a token.
type output struct {
	unknown bool
	value   int64
}

func doneBy(token int64) int64 { return refused - token }

// state is a total or best score, or the holders by token with the highest fence seen.
type state struct {
	total, fence int64
	holders      [1 + tokens]holder
	// finisher is the token whose once-record is done.
	finisher int64
}

type holder struct {
	holds bool
	cost  int64
	// fence is 0 while nobody has been told it, and must then be above floor.
	fence, floor int64
}

var model = porcupine.Model{
	Init: func() any { return state{} },
	Step: func(before, in, out any) (bool, any) { return before.(state).step(in.(input), out.(output)) },
}

func (s state) step(in input, out output) (bool, state) {
	var want int64
	switch in.verb {
	case read:
		want = s.total
	case add:
		if want = refused; s.total+in.n <= limit {
			s.total += in.n
			want = s.total
		}
	case spin:
		if s.total < limit {
			s.total, want = s.total+1, 1
		}
	case submit:
		s.total = max(s.total, in.n)
		want = s.total
	case release, leave, abort, finish:
		if s.holders[in.n].holds || (in.verb == finish && s.finisher == in.n) {
			s.holders[in.n] = holder{}
			want = 1
		}
		if in.verb == finish && want == 1 {
			s.finisher = in.n
		}
	case acquire:
		return s.take(in.n, 1, 1, out)
	case enter:
		return s.take(in.n, 1, places, out)
	case weigh:
		return s.take(in.n, in.n, roomy, out)
	case evict:
		// A break is sent only with a fence that was given, so its holder's is known.
		for token, h := range s.holders {
			if h.holds && h.fence == in.n {
				s.holders[token] = holder{}
				want = 1
			}
		}
	case begin:
		if s.finisher == 0 {
			return s.take(in.n, 1, 1, out)
		}
		want = doneBy(s.finisher)
	}
	return out.unknown || out.value == want, s
}

func (s state) take(token, cost, most int64, out output) (bool, state) {
	var held int64
	for _, h := range s.holders {
		held += h.cost
	}
	h := &s.holders[token]
	if !h.holds && held+cost <= most {
		*h = holder{holds: true, cost: cost, floor: s.fence}
	}
	switch {
	case out.unknown:
		return true, s
	case !h.holds:
		return out.value == refused, s
	case h.fence == 0:
		h.fence = out.value
		s.fence = max(s.fence, out.value)
	}
	return out.value == h.fence && h.fence > h.floor, s
}

// check returns an error unless some order of one key's operations explains all their replies.
func check(history []porcupine.Operation) error {
	result := porcupine.CheckOperationsTimeout(model, history, time.Minute)
	if result == porcupine.Ok {
		return nil
	}
	var text strings.Builder
	for _, op := range history {
		fmt.Fprintf(&text, "\n%v to %v: %+v gave %+v", time.Duration(op.Call), time.Duration(op.Return), op.Input, op.Output)
	}
	return fmt.Errorf("the checker's verdict is %s:%s", result, &text)
}
