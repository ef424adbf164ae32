package waiters

import (
	"context"
	"errors"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
)

// sleepUntilDue holds back the reply of a take that has reserved units. If that ends early, they stay charged.
func (w *wait) sleepUntilDue(ctx context.Context, due time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer w.conn.Activity.AllowUnblock(func(bool) (bool, error) {
		cancel(errs.ErrUnblocked)
		return true, nil
	})()
	select {
	case <-time.After(due):
		return nil
	case <-ctx.Done():
	}
	if cause := context.Cause(ctx); errors.Is(cause, errs.ErrUnblocked) {
		return cause
	}
	return errs.Uncertain("the connection was closed before the reserved units were due")
}
