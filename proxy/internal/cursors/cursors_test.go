package cursors

import (
	"math"
	"testing"
)

var huge = Position{Place: 2, Own: "9283289373254615040"}

func TestEveryPositionComesBack(t *testing.T) {
	var table Table
	for _, at := range []Position{
		{0, "0"}, {1022, "9007199254740991"}, {0, "9007199254740992"}, huge, {1, "18446744073709551615"}, {1023, "0"}, {5000, "7"}, {0, "a-b"},
	} {
		cursor := table.Next(0, at)
		// Twice, as after a lost reply.
		for range 2 {
			if got, err := table.Read(cursor); got != at || err != nil || cursor > math.MaxInt64 {
				t.Errorf("%v became %d, and then %v, %v", at, cursor, got, err)
			}
		}
	}
}

func TestAnotherSidecarReadsOnlyPlainCursors(t *testing.T) {
	var first, second Table
	if at, err := second.Read(first.Next(0, Position{2, "7"})); at != (Position{2, "7"}) || err != nil {
		t.Errorf("a plain cursor gave %v, %v", at, err)
	}
	second.Next(0, huge)
	if at, err := second.Read(first.Next(0, huge)); err == nil {
		t.Errorf("a ticket gave %v", at)
	}
}

func TestOnlyAbandonedScansFillTheTable(t *testing.T) {
	var table Table
	slow := table.Next(0, huge)
	var fast uint64
	for range maxTickets + 1 {
		fast = table.Next(fast, huge)
		if _, err := table.Read(fast); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := table.Read(slow); err != nil {
		t.Fatalf("a long scan pushed another out: %v", err)
	}
	for range maxTickets {
		table.Next(0, huge)
	}
	if _, err := table.Read(slow); err == nil || len(table.tickets) != maxTickets {
		t.Fatalf("%d tickets are kept, and the oldest gave %v", len(table.tickets), err)
	}
}
