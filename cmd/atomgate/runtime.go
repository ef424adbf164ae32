package main

import (
	"bytes"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// heapFloor spaces out collections while the live heap is small. Raising GOGC
// would do that too, but would multiply the memory of many connections.
const heapFloor = 16 << 20

// tuneRuntime fits Go's defaults to a sidecar, until the function it returns is called.
func tuneRuntime() (done func()) {
	// A sidecar shares its machine with the application, and often with Redis.
	// Threads that compete with them for cores cost more in hand-offs than they add.
	if os.Getenv("GOMAXPROCS") == "" && !hasCPULimit() {
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0)/2, 1))
	}
	floor := make([]byte, heapFloor)
	// It is to take address space and no memory, but Go clears it if it begins on a page that was in use.
	_ = unix.Madvise(floor, unix.MADV_DONTNEED)
	return func() { runtime.KeepAlive(floor) }
}

// hasCPULimit reports a container whose operator has chosen the cores, which Go follows by itself. Go's own
// figure shows that only for a limit below the machine's cores, and never goes below 2.
func hasCPULimit() bool {
	limit, _ := os.ReadFile("/sys/fs/cgroup/cpu.max")
	return runtime.GOMAXPROCS(0) < runtime.NumCPU() || (len(limit) > 0 && !bytes.HasPrefix(limit, []byte("max")))
}
