package main

import (
	"os"
	"runtime"
)

// heapFloor spaces out collections while the live heap is small. Raising GOGC
// would do that too, but would multiply the memory of many connections.
const heapFloor = 16 << 20

// tuneRuntime fits Go's defaults to a sidecar, until the function it returns is called.
func tuneRuntime() (done func()) {
	// A sidecar shares its machine with the application, and often with Redis.
	// Threads that compete with them for cores cost more in hand-offs than they add.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0)/2, 1))
	}
	// It is never touched, so it takes address space and no memory.
	floor := make([]byte, heapFloor)
	return func() { runtime.KeepAlive(floor) }
}
