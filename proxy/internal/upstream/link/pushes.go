package link

import (
	"net"

	"github.com/atomgate/atomgate/internal/resp"
)

// PushReader always reads a tracking link, so that an idle client hears of changes. It hands the pushes to a function, and the
// rest to the link's usual reader. It looks inside replies too, since Redis 6.2 puts pushes among the elements of a list.
type PushReader struct {
	link *Link
	from Inbox
	to   net.Conn
	// rest waits until the pushes that came with it have been passed on, so that a client hears of its own write with the reply.
	rest []byte
}

// SplitPushes returns the reader that must Run from now on.
func (l *Link) SplitPushes() *PushReader {
	r := &PushReader{link: l, from: l.Inbox}
	r.from.source = l.conn
	l.StopTimer() // The usual reader keeps the time.
	l.Inbox = Inbox{source: l.source, account: l.account, rest: firstBuffer}
	l.replies, r.to = net.Pipe()
	l.StartTimer()
	return r
}

// HasPushes reports whether SplitPushes has been called.
func (l *Link) HasPushes() bool { return l.replies != l.conn }

// Run returns when the link has ended. A push is valid during the call of onPush.
func (r *PushReader) Run(onPush func(resp.Raw)) (err error) {
	defer r.from.release()
	defer r.link.Close()
	defer r.link.Recover(&err)
	for err == nil {
		err = r.next(onPush)
		if err == nil && r.from.drained() {
			err = r.hand()
		}
	}
	return err
}

// next takes a push, the first line of an aggregate, or a single value.
func (r *PushReader) next(onPush func(resp.Raw)) error {
	if err := r.from.Await(); err != nil {
		return err
	}
	switch r.from.buf[r.from.start] {
	case '>':
		push, err := r.from.Read()
		if err == nil {
			onPush(push)
		}
		return err
	case '*', '%', '~', '|':
		line, err := r.from.line()
		if err != nil {
			return err
		}
		return r.keep(line)
	}
	return r.from.Stream(r.keep)
}

func (r *PushReader) keep(piece []byte) error {
	r.rest = append(r.rest, piece...)
	if len(r.rest) < len(r.from.buf) {
		return nil
	}
	return r.hand()
}

func (r *PushReader) hand() (err error) {
	if len(r.rest) > 0 {
		_, err = r.to.Write(r.rest)
	}
	r.rest = r.rest[:0]
	if cap(r.rest) > firstBuffer {
		r.rest = nil
	}
	return err
}
