package faults

import (
	"strconv"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/atomgate/atomgate/internal/testredis"
)

// handMade records hand-written patterns on a real Redis, in the terms of the model.
type handMade struct {
	*testredis.Client
	history []porcupine.Operation
}

func (h *handMade) note(in input, called, value int64) {
	h.history = append(h.history, porcupine.Operation{Input: in, Call: called, Output: output{value: value}, Return: now()})
}

func TestCheckerCatchesHandMadeHoldsAndBoards(t *testing.T) {
	direct := testredis.Dial(t, testredis.Server(t).Addr())
	for name, pattern := range map[string]func(*handMade){
		"a semaphore that counts, then adds": func(h *handMade) {
			called := now()
			var seen [1 + tokens]int64
			for token := 1; token <= tokens; token++ {
				seen[token] = h.Int("SCARD", "holders")
			}
			for token := int64(1); token <= tokens && seen[token] < places; token++ {
				h.Int("SADD", "holders", strconv.FormatInt(token, 10))
				h.note(input{enter, token}, called, h.Int("INCR", "fence"))
			}
		},
		"a lock in place of a once-record": func(h *handMade) {
			for token := int64(1); token <= 2; token++ {
				called := now()
				h.Expect("OK", "SET", "nightly", "x", "NX")
				h.note(input{begin, token}, called, h.Int("INCR", "fence"))
				h.note(input{finish, token}, now(), h.Int("DEL", "nightly"))
			}
		},
		"a best score by ZSCORE, then ZADD": func(h *handMade) {
			called := now()
			scores := []int64{9, 5}
			for range scores {
				h.Expect("nil", "ZSCORE", "best", "m")
			}
			for _, score := range scores {
				h.Int("ZADD", "best", strconv.FormatInt(score, 10), "m")
				h.note(input{submit, score}, called, score)
			}
			h.note(input{verb: read}, now(), h.Int("ZSCORE", "best", "m"))
		},
	} {
		h := handMade{Client: direct}
		pattern(&h)
		if check(h.history) == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestCheckerCatchesAnUnlockAfterExpiry(t *testing.T) {
	direct := testredis.Dial(t, testredis.Server(t).Addr())
	take := func() lease {
		called := now()
		direct.Expect("OK", "SET", "job", "x", "NX", "EX", "3600")
		return lease{name: "job", most: 1, grant: grant{called, now(), direct.Int("INCR", "fence")}, ends: called + int64(time.Hour)}
	}
	slow := take()
	slow.ends = now()
	direct.Expect("1", "PEXPIREAT", "job", "1")
	second := take()
	testredis.Must(t, checkLeases([]lease{slow, second}))
	direct.Expect("1", "DEL", "job")
	if checkLeases([]lease{slow, second, take()}) == nil {
		t.Error("two holders passed")
	}
	slow.finished = true
	if checkLeases([]lease{slow, second}) == nil {
		t.Error("a run after a done passed")
	}
}
