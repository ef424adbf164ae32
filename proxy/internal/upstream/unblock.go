package upstream

import (
	"strconv"
	"sync"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
)

// blockedLink is where a session's call waits inside Redis. Its lock keeps the link from
// going to another client while a CLIENT UNBLOCK for it is on its way.
type blockedLink struct {
	mu   sync.Mutex
	node *node
	link *link
}

func (b *blockedLink) set(n *node, l *link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.node = n
	b.link = l
}

// Unblock has Redis end the call that is blocked, with an error or as if its time were up, and reports whether
// there was one. Only Redis can do that without the risk of losing an element. Any goroutine may call it.
func (s *Session) Unblock(withError bool) (bool, error) {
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
	id := strconv.FormatInt(b.link.hello.Field("id").Int(), 10)
	unblock := call.Call{Frame: resp.Command("CLIENT", "UNBLOCK", id, how), Addr: b.node.addr}
	s.up.Do(Mode{}, &unblock)
	return unblock.Reply.Int() == 1, unblock.Err()
}
