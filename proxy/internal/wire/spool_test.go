package wire

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/memory"
)

func TestLastRepliesWaitForAClientThatKeepsReading(t *testing.T) {
	const pieces = 8
	for pause, want := range map[time.Duration]int{closingWait / 2: pieces, 2 * closingWait: 0} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			guard := NewConn(near, nil, memory.New(1<<30))
			guard.Peer = &recorder{}
			if _, err := guard.spool.Write(make([]byte, pieces*maxPiece)); err != nil {
				t.Fatal(err)
			}
			guard.Stop()
			go func() {
				_, _ = guard.Read(make([]byte, 1))
				_ = guard.Close()
			}()
			got := 0
			for piece := make([]byte, maxPiece); ; got++ {
				time.Sleep(pause)
				if _, err := io.ReadFull(far, piece); err != nil {
					break
				}
			}
			if got != want {
				t.Errorf("a client that pauses for %v got %d pieces, want %d", pause, got, want)
			}
		})
	}
}
