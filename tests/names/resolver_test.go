package names

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
)

// The parts of a DNS message that the tests need, from RFC 1035.
const (
	headerSize = 12
	typeA      = 1
	classIN    = 1

	flagsAnswer   = 0x8580 // a response, authoritative, with recursion
	serverFailure = 2
	noSuchName    = 3
	// questionName points at the name in the question.
	questionName = 0xc000 | headerSize
)

// zone has a *host for each name, with its final dot.
var zone sync.Map

// The resolver belongs to the process, so these tests have one to themselves. No query leaves it.
func TestMain(m *testing.M) {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go serveQuery(server)
		return client, nil
	}}
	testgate.RunWithoutLeaks(m)
}

// host is a name whose addresses a test chooses. They come in another order at each look-up.
type host struct {
	name string

	mu      sync.Mutex
	addrs   []netip.Addr
	lookUps int
}

func newHost(t *testing.T, addrs ...netip.Addr) *host {
	h := &host{name: strings.ToLower(t.Name()) + ".test", addrs: addrs}
	zone.Store(h.name+".", h)
	return h
}

// moveTo replaces the addresses. With none, look-ups fail.
func (h *host) moveTo(addrs ...netip.Addr) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.addrs = addrs
}

func (h *host) asked() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lookUps
}

func (h *host) lookUp(kind uint16) (addrs []netip.Addr, code uint16) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if kind == typeA {
		h.lookUps++
	}
	switch {
	case len(h.addrs) == 0:
		return nil, serverFailure
	case kind != typeA:
		return nil, 0
	}
	first := h.lookUps % len(h.addrs)
	return slices.Concat(h.addrs[first:], h.addrs[:first]), 0
}

// serveQuery answers one query. Over a stream, each message follows its length.
func serveQuery(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	var size uint16
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return
	}
	query := make([]byte, size)
	if _, err := io.ReadFull(conn, query); err != nil {
		return
	}
	reply := answer(query)
	_, _ = conn.Write(append(appendWords(nil, uint16(len(reply))), reply...))
}

func answer(query []byte) []byte {
	name, end := "", headerSize
	for ; query[end] != 0; end += 1 + int(query[end]) {
		name += string(query[end+1:][:query[end]]) + "."
	}
	// The name's empty label is followed by a type and a class.
	kind := binary.BigEndian.Uint16(query[end+1:])
	question := query[headerSize : end+5]

	var addrs []netip.Addr
	code := uint16(noSuchName)
	if h, known := zone.Load(name); known {
		addrs, code = h.(*host).lookUp(kind)
	}
	reply := appendWords(nil, binary.BigEndian.Uint16(query), flagsAnswer|code, 1, uint16(len(addrs)), 0, 0)
	reply = append(reply, question...)
	for _, addr := range addrs {
		// The two zeros are the time to live.
		reply = appendWords(reply, questionName, typeA, classIN, 0, 0, net.IPv4len)
		reply = append(reply, addr.AsSlice()...)
	}
	return reply
}

func appendWords(message []byte, words ...uint16) []byte {
	for _, word := range words {
		message = binary.BigEndian.AppendUint16(message, word)
	}
	return message
}
