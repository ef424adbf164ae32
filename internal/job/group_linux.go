package job

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// startGroup starts cmd in a process group of its own, which the kernel kills when this process dies.
//
// Pdeathsig reaches only the command, and would leave the step that a shell script is at running. So this process
// keeps both ends of a pipe open. When its death closes one, the other signals its owner, which is the group.
func startGroup(cmd *exec.Cmd) error {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe2", err)
	}
	// The first process of a container may never collect orphans.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	for _, end := range pipe {
		// Where a sandbox refuses these, Pdeathsig remains.
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETOWN, -cmd.Process.Pid)
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(unix.SIGKILL))
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
	}
	return nil
}
