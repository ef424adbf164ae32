package pubsub

import (
	"bytes"
	"errors"

	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

// maxWholeFrame is the size past which a message is neither held nor copied to join others, but passed on piece by piece.
const maxWholeFrame = memory.Allowance

// errEnded ends a feed whose client is gone, or is being closed.
var errEnded = errors.New("the feed has ended")

// wholeFrames is the link.Room of a feed.
type wholeFrames struct{}

func (wholeFrames) Fits(size int) bool { return size <= maxWholeFrame }

// relay passes a feed's frames on until it or the client ends.
func (fs *feeds) relay(f *feed) {
	defer close(f.marks)
	defer f.stream.Release()
	if err := fs.passAll(f); !errors.Is(err, errEnded) {
		fs.flush(f)
		fs.broken()
	}
}

func (fs *feeds) passAll(f *feed) (err error) {
	defer f.stream.Recover(&err)
	for {
		frame, err := f.stream.ReadInto(wholeFrames{})
		if errors.Is(err, link.ErrLarge) {
			frame, err = fs.passLarge(f)
		}
		switch {
		case err != nil:
			return err
		case frame != nil && !fs.pass(f, frame), !f.stream.Buffered() && !fs.flush(f):
			return errEnded
		}
	}
}

// passLarge streams a message at the client's pace, so that it takes no memory. A frame that cannot go like that is returned whole.
func (fs *feeds) passLarge(f *feed) (resp.Raw, error) {
	n, header, err := f.stream.OpenList()
	if err != nil || n < 0 {
		return f.stream.Read()
	}
	head := resp.Raw(bytes.Clone(header))
	for range n - 1 {
		field, err := f.stream.Read()
		if err != nil {
			return nil, err
		}
		head = append(head, field...)
	}
	if !fs.flush(f) {
		return nil, errEnded
	}
	judged := fs.judge(f, head)
	if judged == unwanted {
		return nil, f.stream.Stream(func([]byte) error { return nil })
	}
	if judged != wanted || !fs.mailbox.AwaitTurn(fs.urgent) {
		last, err := f.stream.Read()
		return append(head, last...), err
	}
	defer fs.mailbox.EndTurn()
	client := fs.conn.Wire
	if err = client.Push(head); err == nil {
		err = f.stream.Stream(client.Push)
	}
	if err != nil {
		client.Cut() // Nothing may follow half a message.
	}
	return nil, err
}

// verdict is what a frame is to the client.
type verdict uint8

const (
	noMessage verdict = iota
	wanted
	// unwanted messages come by another feed, or belong to another port.
	unwanted
	forbidden
)

// judge reads the first fields of a frame.
func (fs *feeds) judge(f *feed, frame resp.Raw) verdict {
	_, fields := frame.Open()
	kind := string(fields.Next().Text())
	if kind != "message" && kind != "pmessage" && kind != "smessage" {
		return noMessage
	}
	subscribed := fields.Next().Text()
	channel := subscribed
	if kind == "pmessage" {
		channel = fields.Next().Text()
	}
	switch {
	case !fs.mayHear(subscribed, kind == "pmessage"):
		return forbidden
	case kind == "smessage", f.isWanted(channel):
		return wanted
	}
	return unwanted
}

// urgent reports whether the client's goroutine waits for a feed, which must then not wait for its replies.
func (fs *feeds) urgent() bool { return fs.ending.Load() || fs.answers.awaited() }

// flush passes on the frames that arrived together. Where there is no room for them, the feed waits, and Redis keeps the rest.
func (fs *feeds) flush(f *feed) bool {
	burst := f.burst
	f.burst = nil // An idle subscriber holds no buffer.
	switch {
	case len(burst) == 0:
		return true
	case fs.mailbox.HasRoom(len(burst)) || !fs.mailbox.AwaitTurn(fs.urgent):
		return fs.mailbox.Post(burst)
	}
	defer fs.mailbox.EndTurn()
	return fs.conn.Wire.Push(burst) == nil
}
