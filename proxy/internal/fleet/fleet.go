// Package fleet shares the reports of sidecars through Redis, off the request path.
package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

const (
	publishEvery = 3 * time.Second
	// A member is listed for memberLife after its last word, and a finding for findingLife after its last use.
	memberLife, findingLife = time.Minute, 30 * 24 * time.Hour
	maxFindings, maxScripts = 5000, 50
	// lastSummaryWait bounds what a shutdown spends on its last summary.
	lastSummaryWait = 500 * time.Millisecond
)

// ErrNoFleet is the answer of a sidecar that is in none.
var ErrNoFleet = errs.Bad("this sidecar is in no fleet; give it fleet: {name: NAME} in the config")

// Member is one sidecar.
type Member struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	Hash    string `json:"config_hash"`
	Mode    string `json:"mode"`
	// A sidecar of an earlier release leaves these out. Refused is set while it has a config that it could not load.
	Listen  string `json:"listen,omitempty"`
	Admin   string `json:"admin,omitempty"`
	Refused bool   `json:"config_refused,omitempty"`
	// Age is the time since its last summary.
	Age time.Duration `json:"-"`
}

// Setup is what the settings in force say of this sidecar.
type Setup struct {
	// Key names a part of the fleet's data. It is nil outside a fleet.
	Key func(part string) string
	// Member lacks only its ID.
	Member
	// Entries gives the parts of the config that Hash stands for.
	Entries func() map[string]string
}

// Sources are what a Fleet works with.
type Sources struct {
	Log      *slog.Logger
	Metrics  *metrics.Metrics
	Upstream *upstream.Upstream
	Report   *policy.Report
	Budget   *budget.Budget
	Setup    func() Setup
}

// Fleet is one sidecar's membership.
type Fleet struct {
	Sources
	// ID is new at each start.
	ID      string
	control *upstream.ControlClient

	mu sync.Mutex
	// listed is this sidecar's entry in the sorted set under members, and sent the counts that it has added to that fleet's findings.
	members, listed string
	sent            map[finding.Kind]int64
	// unsure is set if the last of those may not have arrived.
	unsure bool

	// failing belongs to Run.
	failing bool
}

// New returns a membership whose Run must be running.
func New(from Sources) *Fleet {
	host, _ := os.Hostname()
	return &Fleet{Sources: from, ID: host + "-" + strings.ToLower(rand.Text()[:6]), control: from.Upstream.NewControlClient()}
}

// Run publishes until ctx ends, and then once more as it leaves.
func (f *Fleet) Run(ctx context.Context) {
	defer f.control.Close()
	ticker := time.NewTicker(publishEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f.logOutcome(f.publish(ctx, staying))
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	last, cancel := context.WithTimeout(context.Background(), lastSummaryWait)
	defer cancel()
	f.logOutcome(f.publish(last, leaving))
}

func (f *Fleet) logOutcome(err error) {
	failed := err != nil && !errors.Is(err, ErrNoFleet)
	if failed {
		f.Metrics.FleetErrors.Inc()
	}
	if failed && !f.failing {
		f.Log.Warn("cannot write this sidecar's summary for the fleet", "cause", err)
	}
	f.failing = failed
}
