package memory

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/atomgate/atomgate/config"
)

// DefaultLimit is limits.memory where the config gives none: GOMEMLIMIT, or else
// four fifths of the container's limit, or else half of the machine's memory.
func DefaultLimit() int64 {
	limit := debug.SetMemoryLimit(-1)
	if limit == math.MaxInt64 {
		find := memlimit.ApplyFallback(memlimit.ApplyRatio(memlimit.FromCgroup, 0.8), memlimit.ApplyRatio(memlimit.FromSystem, 0.5))
		if found, err := find(); err == nil {
			limit = int64(min(found, math.MaxInt64))
		}
	}
	return max(limit, config.MinMemory)
}
