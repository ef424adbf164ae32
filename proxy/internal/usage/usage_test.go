package usage

import (
	"log/slog"
	"testing"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

func TestPaceAllowsABurstAndThenTheRate(t *testing.T) {
	account := NewUsers(slog.New(slog.DiscardHandler), metrics.New("")).Of("app")
	// Far from the real clock, which then only adds the same to every wait.
	const ahead = 1000 * time.Hour
	now := time.Now().Add(ahead)
	for i := range 10 {
		if wait := account.Reserve(10, now); wait != 0 {
			t.Fatalf("command %d of the burst waits %v", i, wait)
		}
	}
	for range 35999 {
		account.Reserve(10, now)
	}
	if wait := account.Reserve(10, now) - ahead; wait > time.Hour || wait < 50*time.Minute {
		t.Errorf("an hour's commands wait %v", wait)
	}
	if wait := account.Reserve(10, now.Add(2*time.Hour)); wait != 0 {
		t.Errorf("after a rest, a command waits %v", wait)
	}
}

func TestFailedLoginsWaitLongerEachTime(t *testing.T) {
	ledger := NewUsers(slog.New(slog.DiscardHandler), metrics.New(""))
	for nth, want := range map[int]time.Duration{1: 100 * time.Millisecond, 3: 400 * time.Millisecond, 1000: 2 * time.Second} {
		if got := ledger.Failed("", "", nth); got != want {
			t.Errorf("failure %d waits %v, want %v", nth, got, want)
		}
	}
}
