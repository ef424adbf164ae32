package upstream

import (
	"net"
	"time"
)

// sieve always reads a tracking link, so that an idle client hears of changes. It gives the pushes to the cache, and the
// rest to the link's usual reader. It looks inside replies too, since Redis 6.2 puts pushes among the elements of a list.
type sieve struct {
	link  *link
	cache Cache
	from  inbox
	to    net.Conn
	// rest waits until the pushes that came with it have been passed on, so that a client hears of its own write with the reply.
	rest []byte
}

func newSieve(l *link, cache Cache) *sieve {
	s := &sieve{link: l, cache: cache, from: l.inbox}
	s.from.source = l.conn
	_ = l.conn.SetReadDeadline(time.Time{}) // The usual reader keeps the time.
	l.inbox = inbox{source: l.source, account: l.account, rest: firstBuffer}
	l.replies, s.to = net.Pipe()
	l.timer().start()
	return s
}

// run returns when the link has ended.
func (s *sieve) run() {
	defer s.from.release()
	defer s.link.close()
	for s.next() == nil {
		if s.from.drained() && s.hand() != nil {
			return
		}
	}
}

// next takes a push, the first line of an aggregate, or a single value.
func (s *sieve) next() error {
	if err := s.from.await(); err != nil {
		return err
	}
	switch s.from.peek() {
	case '>':
		push, err := s.from.read()
		if err == nil {
			s.cache.Invalidate(push)
		}
		return err
	case '*', '%', '~', '|':
		line, err := s.from.line()
		if err != nil {
			return err
		}
		return s.keep(line)
	}
	return s.from.stream(s.keep)
}

func (s *sieve) keep(piece []byte) error {
	s.rest = append(s.rest, piece...)
	if len(s.rest) < busyBuffer {
		return nil
	}
	return s.hand()
}

func (s *sieve) hand() (err error) {
	if len(s.rest) > 0 {
		_, err = s.to.Write(s.rest)
	}
	s.rest = s.rest[:0]
	if cap(s.rest) > firstBuffer {
		s.rest = nil
	}
	return err
}
