package stats

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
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

// Source asks the masters for their INFO.
type Source struct {
	up *upstream.Upstream

	mu    sync.Mutex
	lines map[subject]*inquiries
}

// subject is what is asked: all sections of a master, or its default ones.
type subject struct {
	master *master.Master
	all    bool
}

// NewSource returns one that has asked nothing yet.
func NewSource(up *upstream.Upstream) *Source {
	return &Source{up: up, lines: map[subject]*inquiries{}}
}

// Ask returns the INFO of each master, with all sections or the default ones, or nil unless every one gives it promptly.
// It is as new as the call, unless a master is slow. Callers at the same time share their questions.
func (s *Source) Ask(masters []*master.Master, all bool) []string {
	if masters == nil || slices.ContainsFunc(masters, func(m *master.Master) bool { return m.Usable() != nil }) {
		return nil
	}
	since := time.Now()
	infos := make([]string, len(masters))
	var asking sync.WaitGroup
	for i, m := range masters {
		asking.Go(func() { infos[i] = s.lineOf(subject{m, all}).info(since) })
	}
	asking.Wait()
	if slices.Contains(infos, "") {
		return nil
	}
	return infos
}

func (s *Source) lineOf(asked subject) *inquiries {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lines[asked] == nil {
		maps.DeleteFunc(s.lines, func(old subject, _ *inquiries) bool { return old.master.Context().Err() != nil })
		s.lines[asked] = &inquiries{subject: asked, up: s.up}
	}
	return s.lines[asked]
}

// inquiry is one INFO sent to a node. Its text, which is "" after a failure, may be read once done is closed.
type inquiry struct {
	sent time.Time
	done chan struct{}
	text string
}

// inquiries keeps a node to one INFO at a time, however many clients ask and however long it stalls.
type inquiries struct {
	subject
	up *upstream.Upstream

	mu             sync.Mutex
	open, answered *inquiry
}

func (line *inquiries) info(since time.Time) string {
	patience := infoPatience + infoRoundTrips*line.master.RoundTrip()
	for {
		q := line.join(since)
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
func (line *inquiries) join(since time.Time) *inquiry {
	line.mu.Lock()
	defer line.mu.Unlock()
	if line.answered != nil && !line.answered.sent.Before(since) {
		return line.answered
	}
	if line.open == nil {
		q := &inquiry{sent: time.Now(), done: make(chan struct{})}
		line.open = q
		line.up.Go(func() { line.ask(q) })
	}
	return line.open
}

func (line *inquiries) ask(q *inquiry) {
	question := call.Call{Frame: defaultInfoFrame, Addr: line.master.Addr, ReadOnly: true}
	if line.all {
		question.Frame = allInfoFrame
	}
	line.up.Do(line.up.FirstMode(), &question)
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
