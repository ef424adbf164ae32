package soak

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The sizes of values, in bytes. A small one leaves its request below 4 KiB.
const (
	small  = 3000
	medium = 100 << 10
	large  = 600 << 10
	huge   = 2 << 20
)

var (
	// sizes has the usual ones several times.
	sizes   = []int{small, small, small, medium, medium, medium, large, huge}
	filling = strings.Repeat("x", huge)

	// smallCommands take each way to Redis that a small request can.
	smallCommands = []command{
		{"PING"},
		set(small),
		get(small),
		{"TRYSPIN", "bystander"},
		{"EVAL", "return 1", "0"},
	}
)

// Each size has a key, so that Redis stays small.
func key(size int) string { return "value:" + strconv.Itoa(size) }

func set(size int) command { return command{"SET", key(size), filling[:size]} }

func get(size int) command { return command{"GET", key(size)} }

// role is what a visitor does until it leaves. One that has nothing more to do stays connected.
type role struct {
	name string
	play func(*visitor) error
}

var roles = []role{
	{"reads and writes", (*visitor).readAndWrite},
	{"pipelines", (*visitor).pipeline},
	{"sends large values behind a blocked command", (*visitor).hoard},
	{"takes jobs", (*visitor).takeJobs},
	{"pushes and publishes", (*visitor).produce},
	{"subscribes", (*visitor).subscribe},
	{"tracks", (*visitor).track},
	{"waits for a lock", (*visitor).awaitLock},
	{"waits for a result", (*visitor).awaitResult},
	{"stops halfway", (*visitor).stopHalfway},
}

type visitor struct {
	*conn
	ctx    context.Context
	random *rand.Rand
}

func (v *visitor) size() int { return pick(v.random, sizes) }

// oneOf names one of a few things of a kind, so that visitors meet.
func (v *visitor) oneOf(kind string) string { return kind + ":" + strconv.Itoa(v.random.IntN(4)) }

// repeat exchanges what next makes, with pauses that keep the load within a small machine's means.
func (v *visitor) repeat(next func() []command) error {
	for {
		if err := v.exchange(next()...); err != nil {
			return err
		}
		select {
		case <-v.ctx.Done():
			return nil
		case <-time.After(time.Duration(v.random.Int64N(int64(longestStay / 2)))):
		}
	}
}

func (v *visitor) anyCommand() command {
	size := v.size()
	return pick(v.random, []command{set(size), get(size), {"GETEX", key(size), "PERSIST"}, {"COUNTER.INCR", "visits"}})
}

func (v *visitor) readAndWrite() error {
	return v.repeat(func() []command { return []command{v.anyCommand()} })
}

func (v *visitor) pipeline() error {
	return v.repeat(func() []command {
		return []command{v.anyCommand(), {"BLPOP", "nothing", "0.05"}, {"MULTI"}, set(v.size()), {"EXEC"}, v.anyCommand()}
	})
}

func (v *visitor) hoard() error {
	return v.exchange(set(large), command{"BLPOP", "nothing", "0"}, set(huge), set(huge), set(huge))
}

func (v *visitor) takeJobs() error {
	return v.repeat(func() []command { return []command{v.anyCommand(), {"BLPOP", "jobs", "0"}} })
}

func (v *visitor) produce() error {
	return v.repeat(func() []command {
		return []command{
			{"RPUSH", "jobs", filling[:v.size()]},
			{"LTRIM", "jobs", "0", "15"},
			{"PUBLISH", v.oneOf("news"), filling[:min(v.size(), large)]},
		}
	})
}

// subscribe reads its messages promptly, or between commands, or never.
func (v *visitor) subscribe() error {
	if err := v.exchange(command{"HELLO", "3"}); err != nil {
		return err
	}
	if err := v.send(command{"SUBSCRIBE", v.oneOf("news")}); err != nil {
		return err
	}
	switch v.random.IntN(3) {
	case 0:
		for {
			if _, err := v.skip(); err != nil {
				return err
			}
		}
	case 1:
		return v.readAndWrite()
	default:
		return nil
	}
}

func (v *visitor) track() error {
	if err := v.exchange(command{"HELLO", "3"}, command{"CLIENT", "TRACKING", "ON"}); err != nil {
		return err
	}
	return v.readAndWrite()
}

// awaitLock lets its holds lapse, so that the others have something to wait for.
func (v *visitor) awaitLock() error {
	return v.repeat(func() []command {
		return []command{{"LOCK.ACQUIRE", v.oneOf("lock"), v.token(), "300ms", "WAIT", "1h"}}
	})
}

func (v *visitor) awaitResult() error {
	name, token := v.oneOf("once"), v.token()
	return v.repeat(func() []command {
		return []command{
			{"ONCE.BEGIN", name, token, "500ms", "WAIT", "1h"},
			{"BLPOP", "nothing", "0.2"},
			{"ONCE.DONE", name, token, "200ms", filling[:large]},
		}
	})
}

func (v *visitor) token() string { return strconv.FormatUint(v.random.Uint64(), 36) }

// stopHalfway leaves the sidecar holding something: half a request, unread replies or an open transaction.
func (v *visitor) stopHalfway() error {
	switch v.random.IntN(3) {
	case 0:
		_, err := v.socket.Write([]byte("*2\r\n$4\r\nECHO\r\n$" + strconv.Itoa(huge) + "\r\n" + filling[:large]))
		return err
	case 1:
		return v.send(slices.Repeat([]command{get(huge)}, 3)...)
	default:
		return v.exchange(command{"WATCH", key(large)}, command{"MULTI"}, set(large))
	}
}
