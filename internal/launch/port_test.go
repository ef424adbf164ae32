package launch

import (
	"net"
	"testing"
)

func TestReserveRefusesAPortInUse(t *testing.T) {
	p, err := ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	defer p.Release()
	if _, err := reserve(p.Number()); err == nil {
		t.Error("a port was claimed twice")
	}

	for _, number := range []int{p.Number(), p.Number() + busOffset} {
		l, err := net.Listen("tcp4", loopback(number))
		if err != nil {
			t.Fatal(err)
		}
		if probe(number) == nil {
			t.Errorf("port %d has a listener, and passed as free", number)
		}
		_ = l.Close()
	}
}
