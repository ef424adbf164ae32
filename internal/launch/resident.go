package launch

import (
	"fmt"
	"os"
	"strings"
)

// PeakMemory returns the greatest resident size that the process has had, in bytes. Only Linux tells.
func (p *Process) PeakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	if err != nil {
		return 0, err
	}
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(field, &kibibytes)
	return kibibytes << 10, err
}
