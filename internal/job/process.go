package job

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

const (
	// emptyPoll is how often a group is looked at, since nothing reports that it has ended.
	emptyPoll = 10 * time.Millisecond
	// terminalPoll is how often a command in the background may ask for the terminal.
	terminalPoll = 100 * time.Millisecond
	// killTimeout bounds the wait for what SIGKILL cannot end, such as another user's process.
	killTimeout = time.Second
)

var passedOn = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH,
}

// process is a command that leads a process group, so that its children can be stopped with it.
type process struct {
	pid     int
	signals chan os.Signal
	exited  chan struct{}
	code    int // set before exited is closed
}

func start(command []string, variable string) (*process, error) {
	p := &process{signals: make(chan os.Signal, len(passedOn)), exited: make(chan struct{})}
	for _, passed := range passedOn {
		if !signal.Ignored(passed) { // The command must inherit what nohup has set.
			signal.Notify(p.signals, passed)
		}
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), variable)
	// Linux ties a child to the thread that forked it, which must therefore last.
	runtime.LockOSThread()
	if err := startGroup(cmd); err != nil {
		signal.Stop(p.signals)
		return nil, err
	}
	p.pid = cmd.Process.Pid
	// Suspended, this process could neither extend the hold nor stop the command. Set earlier, the command would inherit it.
	signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGPIPE)
	if ownsTerminal() && passTerminal(syscall.Getpgrp(), p.pid) {
		p.signal(syscall.SIGCONT) // It may have tried to read already.
	}
	go p.reap()
	go func() {
		for passed := range p.signals {
			p.signal(passed.(syscall.Signal))
		}
	}()
	return p, nil
}

// signal fails only if there is nothing left that it may signal.
func (p *process) signal(s syscall.Signal) { _ = syscall.Kill(-p.pid, s) }

// reap collects orphans too, whose zombies would count as members of the group.
func (p *process) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return
		case pid != p.pid:
		case status.Exited():
			p.code = status.ExitStatus()
			close(p.exited)
		case status.Signaled():
			p.code = exitSignalled + int(status.Signal())
			close(p.exited)
		default:
			p.resume(status.StopSignal())
		}
	}
}

// resume continues a command that was stopped by Ctrl-Z, or for using a terminal that it had not been lent.
func (p *process) resume(cause syscall.Signal) {
	switch {
	case passTerminal(syscall.Getpgrp(), p.pid):
	case cause == syscall.SIGTSTP:
	case cause == syscall.SIGTTIN, cause == syscall.SIGTTOU:
		time.Sleep(terminalPoll)
	default:
		return
	}
	p.signal(syscall.SIGCONT)
}

// awaitEmpty reports whether the whole group ended in time.
func (p *process) awaitEmpty(timeout time.Duration) bool {
	deadline := time.Now().Add(timeout)
	for !errors.Is(syscall.Kill(-p.pid, 0), syscall.ESRCH) {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		time.Sleep(min(left, emptyPoll))
	}
	return true
}

// stop ends the group, by force when the grace has passed.
func (p *process) stop(grace time.Duration) {
	p.signal(syscall.SIGTERM)
	if !p.awaitEmpty(grace) {
		p.signal(syscall.SIGKILL)
		p.awaitEmpty(killTimeout)
	}
}

// close takes the terminal back, and lets signals end this process again.
func (p *process) close() {
	passTerminal(p.pid, syscall.Getpgrp())
	signal.Stop(p.signals)
	close(p.signals)
}
