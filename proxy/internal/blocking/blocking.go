// Package blocking runs the commands that wait inside Redis, such as BLPOP.
package blocking

import (
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
)

// Run gives the command a connection of its own, which is closed if the client leaves.
func Run(c *conn.Conn, r *gate.Request) {
	ctx, done := c.Block()
	defer done()
	session := c.Upstream.NewSession(ctx)
	defer session.Close()
	session.Block(c.Mode, &r.Plan.Call)
	// Redis says nothing to a client that left while blocked, and ioredis, which only half closes, would report an error.
	clientLeft := ctx.Err() != nil && c.Expired.Err() == nil
	if clientLeft && r.Plan.Call.Failed() {
		c.HangUp()
		return
	}
	r.Plan.Call.WriteReply(&c.Out)
}
