package job

import "golang.org/x/sys/unix"

// ownsTerminal reports that this process was started by itself at a prompt. Otherwise the command is lent the terminal
// only once it needs it, so that Ctrl-C reaches a calling script too, and a pager down the pipeline can read keys.
func ownsTerminal() bool {
	foreground, err := unix.IoctlGetInt(unix.Stdout, unix.TIOCGPGRP)
	return err == nil && foreground == unix.Getpid()
}

// passTerminal puts one process group in the foreground in place of another. It reports
// false if there is no terminal, or if the first group does not have it.
func passTerminal(from, to int) bool {
	terminal, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(terminal) }()
	foreground, err := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	return err == nil && foreground == from && unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, to) == nil
}
