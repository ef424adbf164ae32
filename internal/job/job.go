// Package job runs a command for as long as a lock or a once-record is held.
// It takes over the process's signals and children, so it is for `atomgate run` alone.
package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/atomgate/atomgate/internal/remote"
)

// MinTTL is the shortest ttl that leaves time to extend a hold.
const MinTTL = 100 * time.Millisecond

// The exit codes that are not the command's. They are those of sysexits.h and of shells.
const (
	exitRefused   = 1
	exitNotHeld   = 75
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignalled = 128
)

// Job is a command, and the hold that it needs.
type Job struct {
	Name      string
	TTL, Wait time.Duration
	// Keep is how long a success is remembered. With it the hold is a once-record, and without it a lock.
	Keep    time.Duration
	Command []string
}

// Run returns the exit code, and what there is to tell the user, which may come with any code.
// It prints nothing itself, since a write that blocks must not delay stopping the command.
func (j Job) Run(sidecar *remote.Client) (code int, err error) {
	// A misspelt command should not first wait for its turn.
	if _, err := exec.LookPath(j.Command[0]); err != nil {
		return startFailure(err), err
	}
	h := newHold(j, sidecar)
	switch err := h.acquire(); {
	case errors.Is(err, errDone):
		return 0, nil
	case errors.Is(err, errBusy), errors.Is(err, errLost), errors.Is(err, errOutage):
		return exitNotHeld, fmt.Errorf("%v was not won: %w", h, err)
	case err != nil:
		return exitRefused, err
	}

	p, err := start(j.Command, "ATOMGATE_FENCE="+strconv.FormatInt(h.fence, 10))
	if err != nil {
		_ = h.release() // It expires otherwise.
		return startFailure(err), err
	}
	if err := supervise(p, h); err != nil {
		return exitNotHeld, fmt.Errorf("%v was lost, so the command was stopped: %w", h, err)
	}
	return j.finish(h, p.code)
}

func startFailure(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitNotFound
	}
	return exitCannotRun
}

// supervise returns when the command's group has ended, with an error if it was stopped for want of the hold.
func supervise(p *process, h *hold) error {
	defer p.close()
	ctx, cancel := context.WithCancelCause(context.Background())
	var keeper sync.WaitGroup
	keeper.Go(func() { cancel(h.keep(ctx)) })
	defer keeper.Wait()
	defer cancel(nil)

	select {
	case <-ctx.Done():
		p.stop(min(h.grace(), time.Until(h.killAt())))
		return context.Cause(ctx)
	case <-p.exited:
	}
	// What the command leaves behind must not outlive the hold either. It may be about to end, as a tee of its output is.
	p.awaitEmpty(min(time.Second, h.grace(), time.Until(h.stopAt())))
	p.stop(min(h.grace(), time.Until(h.killAt())))
	return nil
}

// finish ends the hold of a command that has exited with code.
func (j Job) finish(h *hold, code int) (int, error) {
	if j.Keep > 0 && code == 0 {
		if err := h.markDone(); err != nil {
			return exitNotHeld, fmt.Errorf("the command succeeded, but may run again, since %v may not be marked as done: %w", h, err)
		}
		return 0, nil
	}
	switch err := h.release(); {
	case errors.Is(err, errLost):
		return exitNotHeld, fmt.Errorf("%v was lost before the command exited with %d: %w", h, code, err)
	case err != nil:
		return code, fmt.Errorf("%v may stay held until its ttl ends: %w", h, err)
	}
	return code, nil
}
