package pubsub

import (
	"bytes"
	"slices"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
)

// A cluster passes what is published on to all its nodes, but a keyspace event stays where it
// happened. So a subscription to events is made at home, and also aside, on each other master.

// mastersEvery is how often a subscriber to events looks for a master that it does not hear.
const mastersEvery = 500 * time.Millisecond

// wantsEvents tells a channel or pattern that is meant for keyspace events.
func wantsEvents(name []byte) bool {
	return bytes.Contains(name, []byte("__key")) || string(name) == "*"
}

func isEvent(channel []byte) bool {
	return bytes.HasPrefix(channel, []byte("__keyspace@")) || bytes.HasPrefix(channel, []byte("__keyevent@"))
}

// eventSources lists the masters whose events the client is to hear. One that is down has none.
func (fs *feeds) eventSources() (sources []string) {
	for _, m := range master.Live(fs.conn.Masters()) {
		sources = append(sources, m.Addr)
	}
	return sources
}

// aside returns what the masters other than home are to be told of a command, and which they are.
func (fs *feeds) aside(args [][]byte) (part [][]byte, masters []string) {
	if !catalog.Is(args[0], "SUBSCRIBE") && !catalog.Is(args[0], "PSUBSCRIBE") {
		for addr, f := range fs.byMaster {
			if addr != fs.home && f.plain.Load() > 0 {
				masters = append(masters, addr)
			}
		}
		return args, masters
	}
	names := slices.DeleteFunc(slices.Clone(args[1:]), func(name []byte) bool { return !wantsEvents(name) })
	if len(names) == 0 || !fs.conn.Services.Upstream.Cluster() {
		return nil, nil
	}
	masters = fs.eventSources()
	if !fs.watched {
		fs.watched = true
		heard := append(slices.Clone(masters), fs.home)
		fs.relays.Go(func() { fs.watchMasters(heard) })
	}
	return slices.Concat(args[:1], names), slices.DeleteFunc(masters, func(addr string) bool { return addr == fs.home })
}

// watchMasters closes the client when it has begun to miss events, so that it subscribes anew.
func (fs *feeds) watchMasters(heard []string) {
	unheard := func(addr string) bool { return !slices.Contains(heard, addr) }
	for !slices.ContainsFunc(fs.eventSources(), unheard) {
		select {
		case <-fs.ended:
			return
		case <-time.After(mastersEvery):
		}
	}
	fs.broken()
}

// isWanted reports whether a message on a channel is this feed's to pass on.
func (f *feed) isWanted(channel []byte) bool {
	if isEvent(channel) {
		return f.inView
	}
	return !f.aside.Load()
}
