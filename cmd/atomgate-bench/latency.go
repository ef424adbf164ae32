package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A client's requests are made before the run, and used in turn.
const spinsPrepared = 1024

// spins is the work of clients that spin, and count each attempt in a hash.
type spins struct {
	pairs       int  // of a spin and its count, in each pipeline
	transaction bool // whether MULTI and EXEC go around a pipeline
}

func latencyScenarios() []timed {
	deep, multi := spins{pairs: 256}, spins{pairs: 1, transaction: true}
	alternating := func(name string, roundTrip time.Duration) timed {
		return timed{
			name: name, about: "TRYSPIN and HINCRBY alternating, 512 deep",
			roundTrip: roundTrip, clients: 20, client: deep.client, check: deep.check,
		}
	}
	return []timed{
		alternating("latency-pipeline-1ms", time.Millisecond),
		alternating("latency-pipeline-5ms", 5*time.Millisecond),
		{
			name: "latency-multi", about: "MULTI, TRYSPIN, HINCRBY and EXEC, sent together",
			roundTrip: 5 * time.Millisecond, clients: 200, client: multi.client, check: multi.check,
		},
		{
			name: "latency-bystander", about: "The latency of a lone GET, and the throughput of the alternating pipelines beside it",
			roundTrip: 2 * time.Millisecond, clients: 2, client: deep.client, check: deep.check, bystander: true,
		},
	}
}

func (s spins) client(via string) *loop {
	spin := "TRYSPIN " + random + " " + neverReached + " 86400"
	if via == direct {
		spin = evalsha(spinScript, "1 "+spinKey+" "+neverReached+" 86400")
	}
	pair := slices.Concat(encode(strings.Fields(spin)...), encode("HINCRBY", "{"+random+"}:stats", "attempts", "1"))

	l := &loop{depth: 2 * s.pairs}
	var opening, closing []byte
	if s.transaction {
		opening, closing = encode("MULTI"), encode("EXEC")
		l.depth += 2
	}
	l.receive = expecting(l.depth, content{integers: 2 * s.pairs})
	for range spinsPrepared / s.pairs {
		pipeline := slices.Clone(opening)
		for range s.pairs {
			// The number is as long as its placeholder, so the frames' lengths hold.
			player := fmt.Appendf(nil, "%0*d", len(random), rand.IntN(keyCount))
			pipeline = append(pipeline, bytes.ReplaceAll(pair, []byte(random), player)...)
		}
		l.pipelines = append(l.pipelines, append(pipeline, closing...))
	}
	return l
}

func (s spins) check(st store, pipelines int) error {
	want := pipelines * s.pairs
	attempts, err := st.integer("EVAL", sumFieldScript, "0", "*:stats", "attempts")
	return cmp.Or(err, exactly("the sum of attempts", attempts, want), sumIsRequests("*:spins")(st, trial{requests: want}))
}
