package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
)

const (
	manyMembers  = 10 * keyCount
	onLargeBoard = "sidecar, 1,000,000 members"
)

// boards runs a command on a board of 100,000 members, and on one of 1,000,000.
// The formats take the board's key and its name.
func boards(name string, requests int, check check, plain, own string) scenario {
	command, _, _ := strings.Cut(own, " ")
	return scenario{
		name: name, about: command + ", 100,000 members, then ten times as many",
		clients: 50, depth: 16, requests: requests,
		sides: append(twoSides(fmt.Sprintf(plain, boardKey(keyCount)), fmt.Sprintf(own, boardName(keyCount))),
			side{name: "direct, 1,000,000 members", via: direct, keys: manyMembers, command: fmt.Sprintf(plain, boardKey(manyMembers))},
			side{name: onLargeBoard, via: sidecar, keys: manyMembers, command: fmt.Sprintf(own, boardName(manyMembers))}),
		load: fillBoards(fillBoardScript, keyCount, manyMembers), check: check,
	}
}

// ties runs a command on boards with ties: first whose members all start with one score.
func ties(name, own string) scenario {
	const config = `boards: [{match: "*", ties: first}]`
	command, _, _ := strings.Cut(own, " ")
	return scenario{
		name: name, about: command + " with ties: first, 100,000 equal scores, then ten times as many",
		clients: 50, depth: 16, requests: 20_000,
		sides: []side{
			{name: sidecar, via: sidecar, config: config, command: fmt.Sprintf(own, boardName(keyCount))},
			{name: onLargeBoard, via: sidecar, config: config, keys: manyMembers, command: fmt.Sprintf(own, boardName(manyMembers))},
		},
		load: fillBoards(fillTiesScript, keyCount, manyMembers), check: indexIsInStep,
	}
}

// sameTop has every client read the top of one board. It does not use redis-benchmark,
// which builds an object for each element, and BOARD.TOP has twice those of ZREVRANGE.
func sameTop() timed {
	return timed{
		name: "board-top-depth-1", about: "BOARD.TOP 100 of one board of 100,000 members, at depth 1; direct, ZREVRANGE",
		clients: 50, client: topClient, reset: fillBoards(fillBoardScript, keyCount),
		check: func(st store, _ int) error { return boardKeptItsSize(st, trial{keys: keyCount}) },
	}
}

func topClient(via string) *loop {
	command := encode("ZREVRANGE", boardKey(keyCount), "0", "99", "WITHSCORES")
	// A member has 12 digits, and a score near the top has 5.
	want := content{strings: 200, bytes: 100 * (12 + 5)}
	if via != direct {
		command = encode("BOARD.TOP", boardName(keyCount), "100")
		want.integers = 100
	}
	return &loop{pipelines: [][]byte{command}, depth: 1, receive: expectingRepeats(want)}
}

// expectingRepeats parses only the first reply. The others must be the same
// bytes, so that the shape of a side's replies costs its client nothing.
func expectingRepeats(want content) func(*stream) error {
	var first bytes.Buffer
	return func(s *stream) error {
		if first.Len() == 0 {
			recorded := stream{in: bufio.NewReader(io.TeeReader(s.in, &first))}
			return recorded.expect(1, want)
		}
		if err := s.expectOpening(first.Bytes()); err != nil {
			return err
		}
		_, err := s.in.Discard(first.Len())
		return err
	}
}

func indexIsInStep(st store, t trial) error {
	size, err := st.integer("ZCARD", boardKey(t.keys)+"#index")
	return cmp.Or(err, exactly("the index's size", size, t.keys), boardWasRead(st, t))
}

func boardName(members int) string { return fmt.Sprint("of-", members) }

func boardKey(members int) string { return "{" + boardName(members) + "}:board" }
