package upstream

import (
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

const (
	// infoPatience is how long a master's INFO is waited for, beyond the round trips of a dial and a call.
	infoPatience   = 200 * time.Millisecond
	infoRoundTrips = 6
	// infoLife is how long a master's last INFO stands in for a late one.
	infoLife = 5 * time.Second
)

var (
	defaultInfoFrame = resp.Command("INFO")
	allInfoFrame     = resp.Command("INFO", "all")
)

// Info returns the INFO of each master, with all sections or the default ones, or nil unless every one gives it promptly.
// It is as new as the call, unless a master is slow. Callers at the same time share their questions.
func (u *Upstream) Info(all bool) []string {
	t := u.masters.Load()
	if t == nil || slices.ContainsFunc(t.nodes, func(n *node) bool { return n.usable() != nil }) {
		return nil
	}
	since := time.Now()
	infos := make([]string, len(t.nodes))
	var asking sync.WaitGroup
	for i, n := range t.nodes {
		asking.Go(func() { infos[i] = n.info(all, since) })
	}
	asking.Wait()
	if slices.Contains(infos, "") {
		return nil
	}
	return infos
}

// inquiry is one INFO sent to a node. Its text, which is "" after a failure, may be read once done is closed.
type inquiry struct {
	sent time.Time
	done chan struct{}
	text string
}

// inquiries keeps a node to one INFO at a time, however many clients ask and however long it stalls.
type inquiries struct {
	mu             sync.Mutex
	open, answered *inquiry
}

func (n *node) info(all bool, since time.Time) string {
	line, frame := &n.defaultInfo, defaultInfoFrame
	if all {
		line, frame = &n.allInfo, allInfoFrame
	}
	patience := infoPatience + infoRoundTrips*n.roundTrip()
	for {
		q := line.join(n, frame, since)
		if !q.endsWithin(patience) {
			return line.recent()
		}
		// One that was already on its way may lack the caller's own writes.
		if !q.sent.Before(since) {
			return q.text
		}
	}
}

// join returns an inquiry that was sent after since, or else the one that must end before another can be.
func (line *inquiries) join(n *node, frame []byte, since time.Time) *inquiry {
	line.mu.Lock()
	defer line.mu.Unlock()
	if line.answered != nil && !line.answered.sent.Before(since) {
		return line.answered
	}
	if line.open == nil {
		q := &inquiry{sent: time.Now(), done: make(chan struct{})}
		line.open = q
		n.up.tasks.Go(func() { line.ask(n, frame, q) })
	}
	return line.open
}

func (line *inquiries) ask(n *node, frame []byte, q *inquiry) {
	question := call.Call{Frame: frame, Addr: n.addr, ReadOnly: true}
	n.up.Do(Mode{DB: n.up.target.DB()}, &question)
	if !question.Failed() {
		q.text = string(question.Reply.Text())
	}
	line.mu.Lock()
	defer line.mu.Unlock()
	line.open = nil
	line.answered = q
	close(q.done)
}

func (line *inquiries) recent() string {
	line.mu.Lock()
	defer line.mu.Unlock()
	if line.answered == nil || time.Since(line.answered.sent) > infoLife {
		return ""
	}
	return line.answered.text
}

// endsWithin counts from when q was sent, so a stall delays only the callers of its first moments.
func (q *inquiry) endsWithin(patience time.Duration) bool {
	select {
	case <-q.done:
		return true
	case <-time.After(time.Until(q.sent.Add(patience))):
		return false
	}
}
