package upstream

import (
	"context"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/redcon"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
	"github.com/atomgate/atomgate/proxy/internal/socket"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
)

const timeout = time.Second

var largeValue = strings.Repeat("v", 2*maxKept)

// buggy is a native command whose reader panics.
var buggy = &call.Native{
	Name:   "BUGGY",
	Append: func(dst []byte, _ *call.Call) []byte { return append(dst, resp.Command("BUGGY")...) },
	Read:   func(resp.Raw) (resp.Raw, bool) { panic("a bug") },
}

// fake is a server on pipes, for tests that take no real time. Beside the handshake it knows:
// ECHO, LARGE, which has a large reply, HOLD, which is answered after release, and BREAK, which closes the connection.
type fake struct {
	up *Upstream

	mu sync.Mutex
	// open counts the connections, of which it takes at most maxClients, and dialling those that are being opened.
	open, maxClients, dialling, mostDialling int
	ran                                      map[string]int
	// released is closed to answer each HOLD, and thawed while the server is not frozen.
	released, thawed chan struct{}
}

// withFake runs a test against a fake that takes some connections.
func withFake(t *testing.T, maxClients int, test func(*testing.T, *fake)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{maxClients: maxClients, ran: map[string]int{}, released: make(chan struct{}), thawed: make(chan struct{})}
		close(f.thawed)
		target, err := endpoint.NewTarget(&config.Config{Upstream: config.Upstream{URL: "redis://fake"}})
		if err != nil {
			t.Fatal(err)
		}
		target.Timeout = timeout
		target.Dial = f.dial
		f.up = New(target, slog.New(slog.DiscardHandler), metrics.New(""), memory.New(1<<30), &socket.Descriptors{Limit: 1 << 20})
		f.up.Start([]*call.Native{buggy}, "")
		defer f.up.Close()
		defer f.release()
		time.Sleep(timeout)
		test(t, f)
	})
}

func (f *fake) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fake) dial(context.Context, string, string) (net.Conn, error) {
	f.locked(func() {
		f.dialling++
		f.mostDialling = max(f.mostDialling, f.dialling)
	})
	time.Sleep(time.Millisecond)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dialling--
	if f.open >= f.maxClients {
		return nil, &endpoint.Refusal{Reply: resp.Error("ERR max number of clients reached")}
	}
	f.open++
	near, far := net.Pipe()
	commands := make(chan []string, 1000)
	gone := make(chan struct{})
	go f.read(far, commands, gone)
	go f.answer(far, commands, gone)
	return near, nil
}

func (f *fake) read(conn net.Conn, commands chan<- []string, gone chan<- struct{}) {
	defer f.locked(func() { f.open-- })
	defer close(gone)
	defer close(commands)
	for reader := redcon.NewReader(conn); ; {
		command, err := reader.ReadCommand()
		if err != nil {
			return
		}
		commands <- []string{string(command.Args[0]), string(command.Args[len(command.Args)-1])}
	}
}

func (f *fake) answer(conn net.Conn, commands <-chan []string, gone <-chan struct{}) {
	defer func() { _ = conn.Close() }()
	for words := range commands {
		var released, thawed chan struct{}
		f.locked(func() {
			f.ran[words[0]]++
			released, thawed = f.released, f.thawed
		})
		until := thawed
		reply := resp.AppendBulk(nil, words[1])
		switch words[0] {
		case "BREAK":
			return
		case "HOLD":
			until = released
		case "LARGE":
			reply = resp.AppendBulk(nil, largeValue)
		case "COMMAND":
			reply = resp.Command(words[1])
		}
		select {
		case <-until:
			_, _ = conn.Write(reply)
		case <-gone:
		}
	}
}

func (f *fake) release() {
	f.locked(func() {
		close(f.released)
		f.released = make(chan struct{})
	})
}

func (f *fake) freeze() (thaw func()) {
	thawed := make(chan struct{})
	f.locked(func() { f.thawed = thawed })
	return func() { close(thawed) }
}

func (f *fake) connections() (n int) {
	synctest.Wait()
	f.locked(func() { n = f.open })
	return n
}

func (f *fake) runs(command string) (n int) {
	synctest.Wait()
	f.locked(func() { n = f.ran[command] })
	return n
}

func read(words ...string) *call.Call {
	return &call.Call{Frame: resp.Command(words...), ReadOnly: true, Unbounded: true}
}

func write(words ...string) *call.Call { return &call.Call{Frame: resp.Command(words...)} }

func pop(words ...string) *call.Call {
	return &call.Call{Frame: resp.Command(words...), Unbounded: true}
}

func forever() bool { return true }

// sent is a call that is on its way.
type sent struct {
	*call.Call
	done chan struct{}
}

// send returns when all that the call can do at once has happened.
func (f *fake) send(route Route, c *call.Call) sent {
	s := sent{c, make(chan struct{})}
	go func() {
		defer close(s.done)
		f.up.do(route, c)
	}()
	synctest.Wait()
	return s
}

func (s sent) waiting() bool {
	synctest.Wait()
	select {
	case <-s.done:
		return false
	default:
		return true
	}
}

func (s sent) expect(t *testing.T, want string) {
	t.Helper()
	<-s.done
	if got := string(s.Reply.Text()); got != want {
		t.Errorf("got %.20q (%s), want %.20q", got, s.Cause, want)
	}
}

func (s sent) expectFailure(t *testing.T, want call.Outcome, cause string) {
	t.Helper()
	<-s.done
	if s.Outcome != want || !strings.Contains(s.Cause, cause) {
		t.Errorf("got outcome %d (%s), want %d (%s)", s.Outcome, s.Cause, want, cause)
	}
}

func TestMain(m *testing.M) {
	// The race detector has one context for all timers of a synctest bubble, and crashes if two threads fire them at once.
	runtime.GOMAXPROCS(1)
	m.Run()
}
