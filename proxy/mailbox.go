package proxy

import (
	"errors"
	"sync"

	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// mailbox orders a subscriber's messages and its replies, which come over different connections.
type mailbox struct {
	mu sync.Mutex
	// holding keeps messages in held, behind replies that are not written yet.
	holding bool
	held    []byte
	// inExec keeps the replies of subscription commands in answers, since they belong inside the reply of EXEC.
	inExec  bool
	answers []byte
}

// holdMessages keeps messages back until the next releaseMessages, so that
// the reply of a PUBLISH comes before the client's own copy, as in Redis 7.2.
func (c *client) holdMessages() {
	if c.subs != nil {
		c.subs.mu.Lock()
		defer c.subs.mu.Unlock()
		c.subs.holding = true
	}
}

// releaseMessages is called when all replies so far have been written.
func (c *client) releaseMessages() {
	if c.subs != nil {
		c.subs.mu.Lock()
		defer c.subs.mu.Unlock()
		c.push(c.subs.held)
		c.subs.holding, c.subs.held = false, nil
	}
}

// post passes on what a feed has read, and reports whether the client is still there.
func (c *client) post(box *mailbox, frame []byte, isAnswer bool, limit int) bool {
	box.mu.Lock()
	defer box.mu.Unlock()
	switch {
	case box.inExec && isAnswer:
		box.answers = append(box.answers, frame...)
	case !box.holding:
		return c.push(frame)
	case len(box.held)+len(frame) > limit:
		c.countDrop("max_client_output")
		c.guard.Cut()
		return false
	default:
		box.held = append(box.held, frame...)
	}
	return true
}

// push may be called from any goroutine.
func (c *client) push(frames []byte) bool {
	_, err := c.guard.Write(frames)
	if errors.Is(err, wire.ErrBacklog) {
		c.countDrop("max_client_output")
	}
	return err == nil
}

// collect turns the keeping of answers on or off, and returns those kept so far.
func (box *mailbox) collect(on bool) (answers []byte) {
	box.mu.Lock()
	defer box.mu.Unlock()
	answers, box.answers, box.inExec = box.answers, nil, on
	return answers
}
