package testgate

import (
	"testing"

	"go.uber.org/goleak"
)

// RunWithoutLeaks runs a suite, and fails it if a goroutine is left.
func RunWithoutLeaks(m *testing.M) {
	// After a failed dial, go-redis sleeps for a second before it sees that its client is closed.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}
