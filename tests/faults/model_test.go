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
)

// input is one operation on a key. Its n is an amount, or the number of a lock's token.
type input struct {
	verb verb
	n    int64
}

// output is the total after an add or a read, a fence, or the 1 or 0 of a spin or a release.
type output struct {
	unknown bool
	value   int64
}

// state is a counter's or quota's total, or a lock's holder with the highest fence seen.
type state struct {
	total, holder, fence int64
	// unseen is set while nobody has been told the holder's fence.
	unseen bool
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
	case release:
		if s.holder == in.n {
			s.holder, want = 0, 1
		}
	case acquire:
		if s.holder == 0 {
			s.holder, s.unseen = in.n, true
		}
		switch {
		case s.holder != in.n:
			want = refused
		case s.unseen && !out.unknown:
			return out.value > s.fence, state{holder: in.n, fence: out.value}
		default:
			want = s.fence
		}
	}
	return out.unknown || out.value == want, s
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
