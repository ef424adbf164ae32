package socket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testredis"
)

func pair(t *testing.T) (near, far *Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testredis.Must(t, err)
	defer func() { _ = listener.Close() }()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	testredis.Must(t, err)
	accepted, err := listener.Accept()
	testredis.Must(t, err)
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return New(dialled), New(accepted)
}

func TestAWriteLargerThanTheKernelTakesArrivesWhole(t *testing.T) {
	near, far := pair(t)
	sent := bytes.Repeat([]byte("0123456789abcde"), 2<<20)
	taken := near.TryWrite(sent)
	if taken == 0 || taken == len(sent) {
		t.Fatalf("the kernel took %d of %d bytes with nobody reading", taken, len(sent))
	}
	go func() {
		_, _ = near.Write(sent[taken:])
		_ = near.Close()
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d of %d bytes: %v", len(got), len(sent), err)
	}
}

func TestAReadObeysItsDeadline(t *testing.T) {
	near, _ := pair(t)
	testredis.Must(t, near.SetReadDeadline(time.Now().Add(time.Millisecond)))
	if _, err := near.Read(make([]byte, 8)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestQuietNoticesAClosedPeerAndTakesNoInput(t *testing.T) {
	near, far := pair(t)
	if !near.Quiet() {
		t.Fatal("a new connection is not quiet")
	}
	far.TryWrite([]byte("x"))
	testredis.Eventually(t, "the byte to be noticed", func() bool { return !near.Quiet() })
	if n, err := near.Read(make([]byte, 8)); n != 1 || err != nil || !near.Quiet() {
		t.Fatalf("read %d bytes: %v", n, err)
	}
	testredis.Must(t, far.Close())
	testredis.Eventually(t, "the close to be noticed", func() bool { return !near.Quiet() })
}

func TestWriteAndAwaitEndsWithAReplyOrTheDeadline(t *testing.T) {
	near, far := pair(t)
	go func() { _, _ = io.CopyN(far, far, 4) }()
	if n, err := near.WriteAndAwait([]byte("ping")); n != 4 || err != nil {
		t.Fatalf("wrote %d bytes: %v", n, err)
	}
	echo := make([]byte, 4)
	if _, err := io.ReadFull(near, echo); string(echo) != "ping" {
		t.Fatalf("read %q: %v", echo, err)
	}
	for _, wait := range []time.Duration{time.Millisecond, -time.Second} {
		testredis.Must(t, near.SetReadDeadline(time.Now().Add(wait)))
		if n, err := near.WriteAndAwait([]byte("ab")); n != 2 || err != nil {
			t.Fatalf("wrote %d bytes: %v", n, err)
		}
	}
	testredis.Must(t, near.Close())
	if rest, _ := io.ReadAll(far); string(rest) != "abab" {
		t.Errorf("the peer got %q", rest)
	}
}
