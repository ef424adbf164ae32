package embedded

import (
	"bufio"
	"bytes"
	_ "embed"
	"slices"
	"strconv"
	"strings"

	"github.com/alicebob/miniredis/v2/server"

	"github.com/atomgate/atomgate/internal/resp"
)

// The store would allocate whatever an offset, or a count of picks with repeats, asks for.
const (
	maxOffset = 1 << 24
	maxPicks  = 1000
)

//go:embed incr_float.lua
var incrFloat string

// connection is what runSafely keeps of one connection to the store.
type connection struct {
	// running is set while a command runs, which brings it to runSafely a second time.
	running bool
	writer  *bufio.Writer
}

// runSafely runs each command so that no arguments can end the process, or break a connection
// that clients share. miniredis is made for tests, and panics on some that Redis refuses.
func (s *Store) runSafely(peer *server.Peer, command string, args ...string) (handled bool) {
	conn := s.connectionOf(peer)
	if conn == nil || conn.running {
		return false
	}
	words := append([]string{command}, args...)
	if peer.Ctx != nil && !needsItsPeer(command, args) { // A first command makes the context.
		peer.WriteRaw(string(s.runAside(peer, conn.writer, words)))
		return true
	}
	conn.running = true
	if !s.survives(peer, words) {
		peer.Close() // Part of a reply may have been written.
	}
	conn.running = false
	return true
}

// runAside has a stand-in take the reply, and returns exactly one. The store writes two, or half of one, for some errors.
func (s *Store) runAside(peer *server.Peer, writer *bufio.Writer, words []string) (reply resp.Raw) {
	var written bytes.Buffer
	writer.Reset(&written)
	standIn := server.NewPeer(writer)
	standIn.Ctx, standIn.Resp3 = peer.Ctx, peer.Resp3
	defer func() {
		if reply.IsError() { // The store lets a transaction go on after some errors, but not after this one.
			s.server.Dispatch(standIn, []string{"GET"})
		}
	}()
	if cause := tooLarge(words[0], words[1:]); cause != "" {
		return resp.Error("ERR the embedded store takes " + cause)
	}
	if strings.HasSuffix(words[0], "INCRBYFLOAT") {
		words = append([]string{"EVAL", incrFloat, "0"}, words...)
	}
	survived := s.survives(standIn, words)
	standIn.Flush()
	rest := resp.Cursor(written.Bytes())
	first := rest.Next()
	usable := len(first) > 0 && (len(rest) == 0 || first.IsError())
	switch {
	case survived && usable:
		return slices.Clone(first)
	case words[0] == "EXEC":
		s.server.Dispatch(standIn, []string{"DISCARD"})
		return resp.Error("ERR the embedded store failed on the arguments of a queued command; others may have run")
	}
	return resp.Error("ERR the embedded store failed on these arguments")
}

// connectionOf returns nil for the peer of a script's calls and for a stand-in, which are born with a context.
func (s *Store) connectionOf(peer *server.Peer) *connection {
	if known, ok := s.connections.Load(peer); ok {
		return known.(*connection)
	}
	if peer.Ctx != nil {
		return nil
	}
	conn := &connection{writer: bufio.NewWriter(nil)}
	s.connections.Store(peer, conn)
	peer.OnDisconnect(func() { s.connections.Delete(peer) })
	return conn
}

func tooLarge(command string, args []string) (cause string) {
	if len(args) < 2 {
		return ""
	}
	n, _ := strconv.ParseInt(args[1], 10, 64)
	switch command {
	case "SETRANGE", "SETBIT":
		if n > maxOffset {
			return "offsets up to " + strconv.Itoa(maxOffset)
		}
	case "SRANDMEMBER", "HRANDFIELD", "ZRANDMEMBER":
		if n < -maxPicks {
			return "up to " + strconv.Itoa(maxPicks) + " picks with repeats"
		}
	}
	return ""
}

// needsItsPeer reports a command that changes its connection, writes to it later, or watches for its end.
func needsItsPeer(command string, args []string) bool {
	if strings.HasPrefix(command, "XREAD") {
		return slices.ContainsFunc(args, func(arg string) bool { return strings.EqualFold(arg, "BLOCK") })
	}
	return command == "HELLO" || strings.HasSuffix(command, "SUBSCRIBE") || slices.Contains(blocking, strings.ToLower(command))
}

// survives runs a command, and leaves the store usable if it panics.
func (s *Store) survives(peer *server.Peer, words []string) bool {
	if completes(s.server, peer, words) {
		return true
	}
	if panicKeepsLock(words) {
		s.redis.Unlock()
	}
	return false
}
