package embedded

import (
	"strconv"
	"time"

	"github.com/alicebob/miniredis/v2/server"
)

// maxAsked bounds the offsets and counts for which the store would allocate whatever is asked.
const maxAsked = 1 << 24

// shield runs each command so that no arguments can end the process. miniredis
// is made for tests, and panics on some that Redis refuses.
func (s *Store) shield(peer *server.Peer, command string, args ...string) (handled bool) {
	if _, running := s.shielded.LoadOrStore(peer, true); running {
		return false
	}
	defer s.shielded.Delete(peer)
	switch command {
	case "SETRANGE", "SETBIT", "SRANDMEMBER", "HRANDFIELD", "ZRANDMEMBER", "SPOP":
		if len(args) > 1 {
			if n, _ := strconv.ParseInt(args[1], 10, 64); n > maxAsked || n < -maxAsked {
				peer.WriteError("ERR the embedded store takes offsets and counts up to " + strconv.Itoa(maxAsked))
				return true
			}
		}
	}
	defer func() {
		if recover() != nil {
			s.reclaimLock()
			peer.Close() // Part of a reply may have been written.
			handled = true
		}
	}()
	s.server.Dispatch(peer, append([]string{command}, args...))
	return true
}

// reclaimLock frees the store's lock if the command that panicked held it. No other holds it this long.
func (s *Store) reclaimLock() {
	for deadline := time.Now().Add(time.Second); !s.redis.TryLock() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	s.redis.Unlock()
}
