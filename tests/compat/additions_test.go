package compat

import (
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

// settledRefunds has the release refund takes that it does not know were settled.
func (v versions) settledRefunds(t *testing.T) {
	f := newFleet(t, v.released, v.present)
	released, present := f.dial(t, 0), f.dial(t, 1)
	for subject, tc := range map[string]struct{ cost, difference string }{"more": {"7", "3"}, "less": {"1", "-3"}, "none": {"0", "-4"}} {
		take := "QUOTA.TAKE hourly " + subject + " AND monthly"
		released.Play(take + " => [1 ...]")
		released.Play(take + " COST 4 ID r => [1 10 5 ...]")
		present.Expect(tc.difference, "QUOTA.SETTLE", "hourly", subject, "r", tc.cost, "AND", "monthly")
		released.Play(take + " COST 4 ID r => [1 10 5 ...]")
		released.Expect(tc.cost, "QUOTA.REFUND", "hourly", subject, "r")
		present.Expect("0", "QUOTA.REFUND", "hourly", subject, "r")
		present.Expect(`["1" "1"]`, "MGET", "{"+subject+"}:quota:hourly", "{"+subject+"}:quota:monthly")
	}

	// The release has an older config, and so must not give the window units that came from the bonus.
	adjustable := configFile(t, patient+"quotas: {hourly: {limit: 10, window: 1h, adjustable: true}}")
	testredis.Dial(t, serve(t, v.present, f.redis.URL(), adjustable).Addr()).Play(`
		QUOTA.GRANT hourly bonus 5 ID g => 5
		QUOTA.TAKE hourly bonus COST 8 => [1 10 7 ...]
		QUOTA.TAKE hourly bonus COST 4 ID r => [1 10 3 ...]`)
	released.Play(`
		QUOTA.REFUND hourly bonus r => 0
		GET {bonus}:quota:hourly => "10"`)
}
