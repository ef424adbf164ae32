package embedded

import (
	"io"
	"strings"
	"testing"
)

// A running INFO is for the race detector to judge; a BLPOP that is not ended would hang Close.
func TestCloseWaitsForRunningCommandsAndEndsBlockedOnes(t *testing.T) {
	const info = "*1\r\n$4\r\nINFO\r\n"
	const blocked = "*3\r\n$5\r\nBLPOP\r\n$1\r\nq\r\n$1\r\n0\r\n"
	for range 20 {
		store := Start()
		var conns []io.ReadCloser
		for _, commands := range []string{info + blocked, strings.Repeat(info, 200)} {
			conn, err := store.Dial(t.Context(), "", "")
			if err != nil {
				t.Fatal(err)
			}
			if _, err := io.WriteString(conn, commands); err != nil {
				t.Fatal(err)
			}
			if _, err := conn.Read(make([]byte, 1)); err != nil {
				t.Fatal(err)
			}
			conns = append(conns, conn)
		}
		ended := make(chan error)
		for _, conn := range conns {
			go func() {
				_, err := io.Copy(io.Discard, conn)
				ended <- err
			}()
		}
		store.Close()
		for range conns {
			if err := <-ended; err != nil {
				t.Fatalf("a connection did not end cleanly: %v", err)
			}
		}
	}
}
