package launch_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

const parentVariable = "ATOMGATE_TEST_AS_PARENT"

func TestServerDiesWithItsParent(t *testing.T) {
	testredis.NeedServer(t)
	if os.Getenv(parentVariable) != "" {
		fmt.Println(testredis.Server(t).Addr())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), parentVariable+"=1", "TMPDIR="+t.TempDir())
	_, err := cmd.StdinPipe()
	testredis.Must(t, err)
	out, err := cmd.StdoutPipe()
	testredis.Must(t, err)
	parent, err := launch.Start(cmd)
	testredis.Must(t, err)
	defer parent.Kill()
	addr, err := bufio.NewReader(out).ReadString('\n')
	testredis.Must(t, err)
	conn, err := net.Dial("tcp", strings.TrimSpace(addr))
	testredis.Must(t, err)
	c := testredis.Wrap(t, conn)
	c.Expect("PONG", "PING")

	parent.Kill()
	c.ExpectClosed()
}

func TestServerOutlivesTheThreadThatAskedForIt(t *testing.T) {
	testredis.NeedServer(t)
	var s *launch.Server
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		var err error
		s, err = launch.NewServer()
		started <- err
	}()
	testredis.Must(t, <-started)
	defer s.Close()
	c := testredis.Dial(t, s.Addr())
	c.Expect("nil", "BLPOP", "empty", "0.1")
}
