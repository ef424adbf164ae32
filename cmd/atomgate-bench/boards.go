package main

import (
	"cmp"
	"fmt"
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
		targets: []target{
			{redisCPU, onLargeBoard, sidecar, atMost(2, 0)},
			{throughput, onLargeBoard, sidecar, atLeast(0.5, 0)},
		},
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
		targets: []target{{redisCPU, onLargeBoard, sidecar, atMost(2, 0)}},
	}
}

func indexIsInStep(st store, t trial) error {
	size, err := st.integer("ZCARD", boardKey(t.keys)+"#index")
	return cmp.Or(err, exactly("the index's size", size, t.keys), boardWasRead(st, t))
}

func boardName(members int) string { return fmt.Sprint("of-", members) }

func boardKey(members int) string { return "{" + boardName(members) + "}:board" }
