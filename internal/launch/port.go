package launch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	host = "127.0.0.1"

	// A port and its cluster bus port both lie below 32768, where ephemeral
	// ports begin, so no outgoing connection takes one while its server is
	// down. The two ranges do not overlap, so one claim covers both.
	firstPort = 12000
	portCount = 10000
	busOffset = 10000
)

// Port is a claim on a loopback TCP port, and on the cluster bus port that goes
// with it, against every process that uses this package.
type Port struct {
	number int
	// The UDP port of the same number is the lock. It holds while nothing
	// listens on TCP, and the kernel releases it if this process dies.
	lock net.PacketConn
}

// ReservePort claims a port on which nothing listens.
func ReservePort() (*Port, error) {
	ports, err := ReservePorts(1)
	if err != nil {
		return nil, err
	}
	return ports[0], nil
}

// ReservePorts claims ports in a row.
func ReservePorts(count int) (ports []*Port, err error) {
	for range 200 {
		first := firstPort + rand.IntN(portCount-count)
		for err = nil; err == nil && len(ports) < count; {
			var p *Port
			if p, err = reserve(first + len(ports)); err == nil {
				ports = append(ports, p)
			}
		}
		if err == nil {
			return ports, nil
		}
		for _, p := range ports {
			p.Release()
		}
		ports = nil
	}
	return nil, fmt.Errorf("no free loopback port: %w", err)
}

func reserve(number int) (*Port, error) {
	lock, err := net.ListenPacket("udp4", loopback(number))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(probe(number), probe(number+busOffset)); err != nil {
		_ = lock.Close()
		return nil, err
	}
	return &Port{number: number, lock: lock}, nil
}

func probe(number int) error {
	l, err := net.Listen("tcp4", loopback(number))
	if err != nil {
		return err
	}
	return l.Close()
}

func loopback(number int) string { return net.JoinHostPort(host, strconv.Itoa(number)) }

// Number returns the port number.
func (p *Port) Number() int { return p.number }

// Addr returns host:port.
func (p *Port) Addr() string { return loopback(p.number) }

// Release gives the claim up.
func (p *Port) Release() { _ = p.lock.Close() }
