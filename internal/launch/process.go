// Package launch runs real Redis servers on private loopback ports, for tests
// and the benchmark: one server, a replica, a cluster or a Sentinel group.
//
// A constructor returns once its servers are ready, and whatever it returns
// must be closed. On Linux the children also die with this process.
package launch

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// stopGrace is how long a process may take to obey SIGTERM.
const stopGrace = 5 * time.Second

// Process is a child process. It is safe for concurrent use.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed

	mu     sync.Mutex
	paused bool
}

// Start starts cmd, replacing its SysProcAttr. One goroutine lives as long as
// the child does.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = dieWithParent()
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that forked
		// ends, and Go may end any thread that this goroutine does not own.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait waits for the process to end, and returns what exec.Cmd.Wait did.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Running reports whether the process is neither ended nor paused.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.paused
}

// Signal sends sig to the process.
func (p *Process) Signal(sig syscall.Signal) error { return p.cmd.Process.Signal(sig) }

// Stop asks the process to end, kills it if it lingers, and waits.
func (p *Process) Stop() {
	// Both fail only if the process has ended, which is the aim.
	_ = p.Signal(syscall.SIGTERM)
	_ = p.Resume()
	select {
	case <-p.exited:
	case <-time.After(stopGrace):
		p.Kill()
	}
}

// Kill ends the process as a crash would, and waits.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Pause freezes the process: its sockets stay open and nothing answers.
func (p *Process) Pause() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paused {
		return nil
	}
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	// A signal takes time to land, and a request sent meanwhile is answered.
	var status syscall.WaitStatus
	for {
		_, err := syscall.Wait4(p.Pid(), &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return fmt.Errorf("pausing process %d: %w", p.Pid(), err)
		case status.Exited() || status.Signaled():
			return fmt.Errorf("process %d ended before it could be paused", p.Pid())
		default:
			p.paused = true
			return nil
		}
	}
}

// Resume undoes Pause.
func (p *Process) Resume() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused = false
	return p.Signal(syscall.SIGCONT)
}
