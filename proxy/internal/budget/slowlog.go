package budget

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// An entry is cut as in Redis.
const (
	maxArgs     = 32
	maxArgBytes = 128
)

// Entry is one slow call.
type Entry struct {
	ID         int64
	At         time.Time
	Took       time.Duration
	Args       []string
	Addr, Name string
}

// SlowLog keeps the latest slow calls.
type SlowLog struct {
	threshold atomic.Int64
	// configured is the threshold that the config gave.
	configured atomic.Int64

	mu      sync.Mutex
	entries []Entry
	maxLen  int
	nextID  int64
}

// Threshold returns the time from which a call is logged, negative if none is.
func (l *SlowLog) Threshold() time.Duration { return time.Duration(l.threshold.Load()) }

// SetThreshold sets Threshold.
func (l *SlowLog) SetThreshold(d time.Duration) { l.threshold.Store(int64(d)) }

// Wants reports whether a call belongs in the log. One that overran a tighter
// budget of its own does, unless CONFIG SET has raised the threshold.
func (l *SlowLog) Wants(took time.Duration, overran bool) bool {
	threshold := l.Threshold()
	return threshold >= 0 && (took >= threshold || (overran && int64(threshold) <= l.configured.Load()))
}

// MaxLen returns how many entries are kept.
func (l *SlowLog) MaxLen() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.maxLen
}

// SetMaxLen sets MaxLen.
func (l *SlowLog) SetMaxLen(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.maxLen = n
	l.trim()
}

func (l *SlowLog) trim() { l.entries = l.entries[max(len(l.entries)-l.maxLen, 0):] }

// Add logs a call.
func (l *SlowLog) Add(took time.Duration, args [][]byte, addr, name string) {
	entry := Entry{At: time.Now(), Took: took, Addr: addr, Name: name}
	for i, arg := range args {
		if i == maxArgs-1 && len(args) > maxArgs {
			entry.Args = append(entry.Args, fmt.Sprintf("... (%d more arguments)", len(args)-i))
			break
		}
		text := string(arg[:min(len(arg), maxArgBytes)])
		if len(arg) > maxArgBytes {
			text += fmt.Sprintf("... (%d more bytes)", len(arg)-maxArgBytes)
		}
		entry.Args = append(entry.Args, text)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.ID = l.nextID
	l.nextID++
	l.entries = append(l.entries, entry)
	l.trim()
}

// Entries lists the log, newest first.
func (l *SlowLog) Entries() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := slices.Clone(l.entries)
	slices.Reverse(entries)
	return entries
}

// Reset empties the log.
func (l *SlowLog) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}
