//go:build !linux

package launch

import "syscall"

// Only Linux has a parent-death signal. Elsewhere a child stays in the
// parent's process group, so that at least Ctrl-C reaches it.
func dieWithParent() *syscall.SysProcAttr { return nil }
