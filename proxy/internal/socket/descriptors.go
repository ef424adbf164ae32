package socket

import (
	"math"
	"sync/atomic"
	"syscall"
)

const (
	// keptBack is for the admin listener and its clients, discovery, and the files of a reload.
	keptBack = 24
	// forLinks is the most that clients leave for connections to Redis.
	forLinks = 128
)

// Descriptors shares the process's file descriptors between clients and connections to Redis.
type Descriptors struct {
	// Limit is that of the process.
	Limit int64
	open  atomic.Int64
}

// NewDescriptors reads the process's limit, which Go has already raised as far as it may.
func NewDescriptors() *Descriptors {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only on a bad argument.
	return &Descriptors{Limit: int64(min(limit.Cur, math.MaxInt32))}
}

// Clients returns how many clients the limit has room for.
func (d *Descriptors) Clients() int64 { return max(d.Limit-keptBack-min(d.Limit/4, forLinks), 1) }

// Free returns how many more connections may be opened.
func (d *Descriptors) Free() int64 { return d.Limit - keptBack - d.open.Load() }

// Scarce reports whether more than half are in use.
func (d *Descriptors) Scarce() bool { return d.open.Load() > d.Limit/2 }

// Add counts connections that open, or with a negative n close.
func (d *Descriptors) Add(n int64) { d.open.Add(n) }
