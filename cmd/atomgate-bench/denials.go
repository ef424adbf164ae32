package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const (
	deniedSubjects = 100
	deniedLimit    = 5
	deniedKey      = "{" + random + "}:quota:api"
)

// deniedTakes is a flood from subjects that have nothing left.
func deniedTakes() timed {
	return timed{
		name: "spin-denied", about: "QUOTA.TAKE of 100 used-up subjects, with cache_denials: 1s, at depth 1",
		roundTrip: time.Millisecond, clients: 50, client: deniedClient,
		config: fmt.Sprintf("quotas: {api: {limit: %d, window: 1h, cache_denials: 1s}}", deniedLimit),
		reset:  fillFirstKeys(deniedSubjects, deniedKey, strconv.Itoa(deniedLimit)),
		check: func(st store, _ int) error {
			got, err := st.tally("*:quota:api")
			return cmp.Or(err, exactly("the sum of the used-up counts", got.sum, deniedSubjects*deniedLimit))
		},
	}
}

func deniedClient(via string) *loop {
	take := "QUOTA.TAKE api " + random
	if via == direct {
		take = evalsha(quotaScript, fmt.Sprintf("1 %s %d 3600000", deniedKey, deniedLimit))
	}
	denial := []byte("*5\r\n:0\r\n")
	l := &loop{depth: 1, receive: func(s *stream) error {
		if err := s.expectOpening(denial); err != nil {
			return err
		}
		return s.expect(1, content{integers: 5})
	}}
	// Each client has its own order, or they would move in step and merge more than a real flood.
	for _, subject := range rand.Perm(deniedSubjects) {
		command := strings.ReplaceAll(take, random, fmt.Sprintf("%012d", subject))
		l.pipelines = append(l.pipelines, encode(strings.Fields(command)...))
	}
	return l
}
