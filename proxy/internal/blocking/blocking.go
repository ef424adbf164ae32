// Package blocking runs the commands that wait inside Redis, such as BLPOP.
package blocking

import (
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
)

// Run gives the command a connection of its own, which is closed if the client leaves.
func Run(c *conn.Conn, r *gate.Request) error {
	ctx, awake, done := c.Block()
	defer done()
	lease := c.Services.Upstream.NewBlockingLease(ctx)
	defer lease.Close()
	defer c.Activity.AllowUnblock(lease.Unblock)()
	c.Scratch.Batch.Add(&r.Plan.Call)
	defer c.Scratch.Batch.Reset()
	c.SendBatch(lease)
	large := c.Scratch.Batch.Await()
	awake()
	// Redis says nothing to a client that left while blocked, and ioredis, which only half closes, would report an error.
	clientLeft := ctx.Err() != nil && c.Services.Expired.Err() == nil
	if c.Scratch.Batch.Overflow() != nil || (clientLeft && r.Plan.Call.Failed()) {
		c.HangUp()
		return nil
	}
	return c.AnswerOrFail(r, large)
}
