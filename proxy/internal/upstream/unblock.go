package upstream

import (
	"strconv"
	"sync"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// blockedLink is where a lease's call waits inside Redis. Its lock keeps the link from
// going to another client while a CLIENT UNBLOCK for it is on its way.
type blockedLink struct {
	mu     sync.Mutex
	master *master.Master
	link   *link.Link
}

func (b *blockedLink) set(m *master.Master, l *link.Link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.master = m
	b.link = l
}

// Unblock has Redis end the call that is blocked, with an error or as if its time were up, and reports whether
// there was one. Only Redis can do that without the risk of losing an element. Any goroutine may call it.
func (s *Lease) Unblock(withError bool) (bool, error) {
	b := &s.blocked
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.link == nil {
		return false, nil
	}
	how := "TIMEOUT"
	if withError {
		how = "ERROR"
	}
	id := strconv.FormatInt(b.link.Hello.Field("id").Int(), 10)
	unblock := call.Call{Frame: resp.Command("CLIENT", "UNBLOCK", id, how), Addr: b.master.Addr}
	s.up.Do(link.Mode{}, &unblock)
	return unblock.Reply.Int() == 1, unblock.Err()
}
