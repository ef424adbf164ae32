package endpoint

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/atomgate/atomgate/internal/resp"
)

// Refusal is an error reply of Redis to a step of the handshake.
type Refusal struct {
	Reply resp.Raw
	// OfSelect is set if that step was SELECT.
	OfSelect bool
}

func (r *Refusal) Error() string {
	switch word := string(r.Reply.Word()); {
	case r.Full():
		return "Redis is at its maxclients"
	case word == "ERR" && !r.OfSelect: // An "unknown command" error would repeat the password.
		return "the server refused HELLO; atomgate needs Redis 6.2 or later, and a free client slot"
	case word == "NOAUTH": // Redis's words would send the application to its own login.
		return "NOAUTH: atomgate needs its password; set ATOMGATE_UPSTREAM_PASSWORD or upstream.password_file"
	}
	return string(r.Reply.Text())
}

// Full reports whether the server has all the connections that it takes.
func (r *Refusal) Full() bool { return bytes.HasPrefix(r.Reply, []byte("-ERR max number of clients")) }

// IsTimeout reports a server that has said nothing, as a frozen one or a slow network does.
func IsTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// ProvesGone reports a host that has said that no server is there.
func ProvesGone(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENOENT)
}

// Plain words a network error without its addresses.
func Plain(err error) string {
	switch {
	case IsTimeout(err):
		return "upstream.timeout passed"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrClosedPipe), errors.Is(err, net.ErrClosed):
		return "the connection was closed"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return err.Error()
}
