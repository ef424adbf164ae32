//go:build !linux

package job

import (
	"os/exec"
	"syscall"
)

// startGroup starts cmd in a process group of its own, which outlives this process if that is killed.
func startGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Start()
}
