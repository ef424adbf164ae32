package launch

import "syscall"

// SIGKILL, because a paused child would not act on anything else.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
