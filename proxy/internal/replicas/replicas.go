// Package replicas is WAIT and WAITAOF, for a client whose writes went over connections that others share.
package replicas

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
)

// inExecMillis bounds a wait in the reply of EXEC, where Redis does not wait at all.
const inExecMillis = 50

// Wait asks each master that the client has written to, and answers with the least of their counts.
func (ws *Writes) Wait(c *conn.Conn, r *gate.Request, inExec bool) error {
	args := slices.Clone(r.Args)
	numbers, err := readNumbers(args[1:])
	if err != nil {
		return err
	}
	ctx := c.Services.Expired
	if !inExec {
		blocked, awake, done := c.Block()
		defer done()
		defer awake()
		ctx = blocked
	} else if timeout := numbers[len(numbers)-1]; timeout == 0 || timeout > inExecMillis {
		args[len(args)-1] = strconv.AppendInt(nil, inExecMillis, 10)
	}
	replies, err := ws.askAll(ctx, c, resp.Command(args...))
	switch {
	case err != nil && inExec: // The transaction has run, so its reply must be whole.
		c.Fail(r, err)
	case err != nil:
		return err
	default:
		writeLeast(&c.Out.Writer, replies, len(numbers)-1)
	}
	return nil
}

// readNumbers checks the arguments, since a master that is gone is not asked.
func readNumbers(args [][]byte) (numbers []int64, err error) {
	for _, arg := range args {
		n, ok := resp.ParseInt(arg)
		if !ok {
			return nil, errs.ErrNotInt
		}
		numbers = append(numbers, n)
	}
	if numbers[len(numbers)-1] < 0 {
		return nil, errs.Bad("timeout is negative")
	}
	return numbers, nil
}

// askAll returns each master's reply, or the first error.
func (ws *Writes) askAll(ctx context.Context, c *conn.Conn, frame []byte) ([]resp.Raw, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	counts := ws.counts(ctx, c)
	defer c.Activity.AllowUnblock(func(withError bool) (bool, error) { return unblockAll(counts, withError) })()
	replies := make([]resp.Raw, len(counts))
	var first error
	var once sync.Once
	var asking sync.WaitGroup
	for i, count := range counts {
		asking.Go(func() {
			reply, err := count.run(c.Identity.Mode, frame, c.Snapshot.Table.MarkerKey)
			replies[i] = reply
			if err != nil {
				once.Do(func() { first = err })
				cancel()
			}
		})
	}
	asking.Wait()
	return replies, first
}

func unblockAll(counts []*count, withError bool) (some bool, err error) {
	for _, count := range counts {
		ended, failure := count.lease.Unblock(withError)
		some = some || ended
		err = cmp.Or(err, failure)
	}
	return some, err
}

// writeLeast writes WAIT's one count, or WAITAOF's two. A nil reply counts as zeros.
func writeLeast(w *resp.Writer, replies []resp.Raw, fields int) {
	if fields > 1 {
		w.Array(fields)
	}
	for field := range fields {
		var counts []int64
		for _, reply := range replies {
			if list := reply.List(); field < len(list) {
				reply = list[field]
			}
			counts = append(counts, reply.Int())
		}
		w.Int(slices.Min(counts))
	}
}
