package testredis

import (
	"bytes"
	"context"
	"io"
	"slices"
	"testing"
	"time"
)

// maxMarker is how much of a link's requests is remembered, so that a marker is
// found even when it arrives in two reads.
const maxMarker = 256

// fault is what a trap does.
type fault int

const (
	cutReply fault = iota
	holdReply
	holdRequest
)

// Trap is a fault that waits for one request.
type Trap struct {
	t       testing.TB
	marker  []byte
	fault   fault
	spared  int // bytes of replies that may pass first
	sprung  chan struct{}
	held    context.Context
	release context.CancelFunc
}

// countdown is a trap on one link, with the bytes of replies that may still pass there.
type countdown struct {
	trap *Trap
	left int
}

// CutReply lets the next request that contains marker run, then closes its link
// without the reply. Earlier replies still due on that link are lost too.
func (r *Relay) CutReply(marker string) *Trap {
	r.t.Helper()
	return r.arm(marker, cutReply, 0)
}

// HoldReply lets the next request that contains marker run, and holds back all
// replies on its link until Release.
func (r *Relay) HoldReply(marker string) *Trap {
	r.t.Helper()
	return r.arm(marker, holdReply, 0)
}

// HoldReplyAfter is HoldReply, but first lets up to size bytes of replies pass. Until
// then it stays armed, since the request may be sent again on another link.
func (r *Relay) HoldReplyAfter(marker string, size int) *Trap {
	r.t.Helper()
	return r.arm(marker, holdReply, size)
}

// HoldRequest passes on the read in which marker next appears, at most 64 KiB,
// and holds back the later requests on its link until Release.
func (r *Relay) HoldRequest(marker string) *Trap {
	r.t.Helper()
	return r.arm(marker, holdRequest, 0)
}

func (r *Relay) arm(marker string, f fault, spared int) *Trap {
	r.t.Helper()
	if marker == "" || len(marker) > maxMarker {
		r.t.Fatalf("a marker has 1 to %d bytes, not %d", maxMarker, len(marker))
	}
	trap := &Trap{t: r.t, marker: []byte(marker), fault: f, spared: spared, sprung: make(chan struct{})}
	trap.held, trap.release = context.WithCancel(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.traps = append(r.traps, trap)
	return trap
}

// Wait waits until the trap has caught something, and ends the test if it never does.
func (t *Trap) Wait() {
	t.t.Helper()
	select {
	case <-t.sprung:
	case <-time.After(patience):
		t.t.Fatalf("waited %v for the trap on a request with %q", patience, t.marker)
	}
}

// Release delivers what the trap held back, if the link is still open.
func (t *Trap) Release() { t.release() }

// match sets off the first trap whose marker ends in seen[fresh:]. It returns
// one that holds requests, and gives any other to l.
func (r *Relay) match(l *link, seen []byte, fresh int) *Trap {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, trap := range r.traps {
		if bytes.Contains(seen[max(0, fresh-len(trap.marker)+1):], trap.marker) {
			if trap.spared == 0 {
				r.traps = slices.Delete(r.traps, i, i+1)
			}
			if trap.fault == holdRequest {
				return trap
			}
			l.traps = append(l.traps, countdown{trap, trap.spared})
			break
		}
	}
	return nil
}

// due takes from l the traps that do not spare size more bytes of replies.
func (r *Relay) due(l *link, size int) (traps []*Trap) {
	r.mu.Lock()
	defer r.mu.Unlock()
	waiting := l.traps
	l.traps = nil
	for _, c := range waiting {
		c.left -= size
		switch armed := slices.Index(r.traps, c.trap); {
		case c.left >= 0:
			l.traps = append(l.traps, c)
		case armed >= 0:
			r.traps = slices.Delete(r.traps, armed, armed+1)
			fallthrough
		case c.trap.spared == 0:
			traps = append(traps, c.trap)
		}
	}
	return traps
}

// spring applies the traps that catch l's next size bytes of replies, and reports whether l goes on.
func (r *Relay) spring(l *link, size int) bool {
	for _, trap := range r.due(l, size) {
		if trap.fault == cutReply {
			// The bytes in hand may answer an earlier request. Redis runs all
			// it was sent before it closes, so then the marked one has run.
			_ = l.server.CloseWrite()
			_, _ = io.Copy(io.Discard, l.server)
			close(trap.sprung)
			return false
		}
		if !trap.hold(l) {
			return false
		}
	}
	return true
}

// hold waits for Release, and reports whether l lived to see it.
func (t *Trap) hold(l *link) bool {
	close(t.sprung)
	return l.await(t.held.Done())
}
