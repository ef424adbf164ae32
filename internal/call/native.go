package call

import "github.com/atomgate/atomgate/internal/resp"

// Native is a command of newer servers that does the work of a script's call, with the same reply and stored state.
type Native struct {
	// Name is as in the COMMAND table. Trial is a use of it that changes nothing, to see that the upstream's user may.
	Name  string
	Trial []byte
	// Append encodes the command that stands for c.
	Append func(dst []byte, c *Call) []byte
	// Read returns what the script would have answered, and whether Mend must follow to leave the same state.
	Read func(reply resp.Raw) (own resp.Raw, mend bool)
	// Mend returns a write that is harmless at any later time. It shares no bytes with c.
	Mend func(c *Call) *Call
}
