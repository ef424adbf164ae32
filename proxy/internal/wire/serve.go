package wire

import (
	"net"

	"github.com/tidwall/redcon"
)

// Command is one request: its plain encoding, and the words in it.
type Command struct {
	Frame []byte
	Args  [][]byte
}

// Serve runs each connection on a goroutine of its own, and calls closed at its end. The listener
// must give a *Conn for each. When it reports net.ErrClosed, Serve closes them all and returns.
func Serve(listener net.Listener, closed func(*Conn)) {
	handle := func(conn redcon.Conn, command redcon.Command) {
		conn.NetConn().(*Conn).Peer.Handle(Command{Frame: command.Raw, Args: command.Args})
	}
	// redcon returns on nothing but a closed listener, and then with no error.
	_ = redcon.Serve(listener, handle, nil, func(conn redcon.Conn, _ error) { closed(conn.NetConn().(*Conn)) })
}
