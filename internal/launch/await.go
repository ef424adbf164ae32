package launch

import (
	"fmt"
	"time"
)

const (
	// patience is generous because it is spent only when something is broken.
	patience = 45 * time.Second

	// Polls begin often, since most waits are short, and thin out, since a cluster's take seconds and each poll asks every node.
	firstPause   = 2 * time.Millisecond
	longestPause = 50 * time.Millisecond
)

// await polls until check returns nil. Its last error says what was missing.
func await(what string, check func() error) error {
	deadline := time.Now().Add(patience)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s: %w", patience, what, err)
		}
		time.Sleep(pause)
	}
}

// awaitPrompting is await for a state that comes sooner, or only, when asked
// for: it calls prompt at once, and again at each interval.
func awaitPrompting(what string, interval time.Duration, prompt, check func() error) error {
	var prompted time.Time
	return await(what, func() error {
		err := check()
		if err == nil || time.Since(prompted) < interval {
			return err
		}
		if err := prompt(); err != nil {
			return err
		}
		prompted = time.Now()
		return err
	})
}
