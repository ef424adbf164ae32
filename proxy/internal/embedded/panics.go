package embedded

import (
	"bufio"
	"bytes"
	"slices"
	"strings"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// panicKeepsLock reports whether a command that has panicked left the store locked.
//
// The lock cannot say: it has no owner, and blocked readers and timers take it at
// any time. But a miniredis command first parses its arguments, which needs neither
// the lock nor the data, and then hands its work to one of two functions. withTx
// locks with no deferred unlock; blocking defers its unlock, as EXEC and all the
// rest do. The arguments alone choose the way, so a trial on a private store
// shows which one the command took.
func panicKeepsLock(words []string) bool {
	private := miniredis.NewMiniRedis()
	conn, _ := private.Dial() // It starts the store.
	_ = conn.Close()
	defer private.Close()

	var written bytes.Buffer
	writer := bufio.NewWriter(&written)

	// In a transaction, both functions queue the work and do not run it.
	queuing := server.NewPeer(writer)
	private.Server().Dispatch(queuing, []string{"MULTI"})
	parsed := completes(private.Server(), queuing, words)
	queuing.Flush()
	if !parsed || !bytes.HasSuffix(written.Bytes(), []byte("+QUEUED\r\n")) {
		return false
	}
	if !slices.Contains(blocking, strings.ToLower(words[0])) {
		return true
	}

	// A stream read may go either way, even with BLOCK. Only blocking ignores a peer that has left.
	written.Reset()
	gone := server.NewPeer(writer)
	gone.Close()
	if !completes(private.Server(), gone, words) {
		private.Unlock() // The work ran, so it was withTx.
		return true
	}
	gone.Flush()
	return written.Len() > 0
}

// completes runs a command and reports whether it did so without a panic.
func completes(store *server.Server, peer *server.Peer, words []string) (completed bool) {
	defer func() { _ = recover() }()
	store.Dispatch(peer, slices.Clone(words)) // Some commands write to their arguments.
	return true
}
