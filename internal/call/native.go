package call

import "github.com/atomgate/atomgate/internal/resp"

// Native is a command of newer servers that does the work of a script's call, with the same reply and stored state.
type Native struct {
	// Name is as in the COMMAND table. The command's first argument is its key.
	Name string
	// Append encodes the command that stands for c.
	Append func(dst []byte, c *Call) []byte
	// Read returns what the script would have answered, and whether a FollowUp is needed to leave the same state.
	Read func(reply resp.Raw) (own resp.Raw, followUp bool)
	// FollowUp returns a write that does no more, however late it comes, than the next such call would. It shares no bytes with c.
	FollowUp func(c *Call) *Call
}
