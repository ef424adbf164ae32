package local

import (
	"crypto/sha1"
	"crypto/tls"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/session"
	"github.com/atomgate/atomgate/proxy/internal/upstream/topology"
)

// rueidis carries on as a single-server client after an error that has the word cluster.
var errNoEndpoint = errs.Unsupported("a cluster's node has a host and a port, which a Unix socket lacks; set announce, or use a single-server client",
	"set announce, or use a single-server client")

var hostName = regexp.MustCompile(`^[\w.-]{1,253}$`)

// isCluster reports whether the sidecar presents itself as one.
func isCluster(c *session.Session) bool {
	return c.Snapshot.Config.DropIn && c.Services.Upstream.Cluster()
}

func modeOf(c *session.Session) string {
	if isCluster(c) {
		return "cluster"
	}
	return "standalone"
}

// endpoint is where a client is told to find the sidecar. Its port is 0 if there is no such place.
type endpoint struct {
	host string
	port int
}

// endpointOf takes from the client's own connection whatever announce leaves open.
func endpointOf(c *session.Session) endpoint {
	var e endpoint
	if local, ok := c.Wire.LocalAddr().(*net.TCPAddr); ok {
		e = endpoint{local.IP.String(), local.Port}
	}
	// A client that came by name will check the certificate against the host that it is told.
	if secured, ok := c.Wire.Conn.(*tls.Conn); ok {
		if name := secured.ConnectionState().ServerName; hostName.MatchString(name) {
			e.host = name
		}
	}
	host, port, _ := net.SplitHostPort(c.Snapshot.Config.Announce)
	if host != "" && !net.ParseIP(host).IsUnspecified() {
		e.host = host
	}
	if n, _ := strconv.Atoi(port); n != 0 && c.Sender.View.Whole() {
		e.port = n
	}
	return e
}

// String is Redis's form, which has no brackets around an IPv6 address.
func (e endpoint) String() string { return e.host + ":" + strconv.Itoa(e.port) }

// nodeID outlasts a restart, as a real node's does, and is the same for sidecars that share an address.
func (e endpoint) nodeID() string { return fmt.Sprintf("%x", sha1.Sum([]byte("atomgate "+e.String()))) }

// node is a master, as a client is told of it.
type node struct {
	endpoint
	slots  []topology.SlotRange
	myself bool
}

// nodesOf returns a node for each of shard_ports that has slots or the client. At listen, there is one with every slot.
func nodesOf(c *session.Session) []node {
	self, view := endpointOf(c), c.Sender.View
	masters := c.Services.Upstream.Topology.Map()
	if view.Whole() || !masters.IsCluster() {
		return []node{{self, []topology.SlotRange{{Last: keyslot.Count - 1}}, true}}
	}
	var nodes []node
	for place, slots := range masters.SlotsOfPorts(view.Ports) {
		if slots != nil || place == view.Place {
			nodes = append(nodes, node{endpoint{self.host, self.port - view.Place + place}, slots, place == view.Place})
		}
	}
	return nodes
}

// withNodes makes a handler of a function that describes the nodes.
func withNodes(describe func(*session.Session, []node)) handler {
	return func(c *session.Session, _ *gate.Request) error {
		if endpointOf(c).port == 0 {
			return errNoEndpoint
		}
		describe(c, nodesOf(c))
		return nil
	}
}

// clusterSlots has the form of Redis 6.2, which every client reads.
func clusterSlots(c *session.Session, nodes []node) {
	w := &c.Out.Writer
	ranges := 0
	for _, n := range nodes {
		ranges += len(n.slots)
	}
	w.Array(ranges)
	for _, n := range nodes {
		id := n.nodeID()
		for _, r := range n.slots {
			w.Array(3)
			w.Int(int64(r.First))
			w.Int(int64(r.Last))
			w.Array(3)
			w.String(n.host)
			w.Int(int64(n.port))
			w.String(id)
		}
	}
}

func clusterShards(c *session.Session, nodes []node) {
	portField := "port"
	if c.Snapshot.TLS != nil {
		portField = "tls-port"
	}
	w := &c.Out.Writer
	w.Array(len(nodes))
	for _, n := range nodes {
		w.Map(2)
		w.String("slots")
		w.Array(2 * len(n.slots))
		for _, r := range n.slots {
			w.Int(int64(r.First))
			w.Int(int64(r.Last))
		}
		w.String("nodes")
		w.Array(1)
		w.Map(7)
		writeText(w, "id", n.nodeID())
		writeInt(w, portField, int64(n.port))
		writeText(w, "ip", n.host)
		writeText(w, "endpoint", n.host)
		writeText(w, "role", "master")
		writeInt(w, "replication-offset", 0)
		writeText(w, "health", "online")
	}
}

// clusterNodes gives 0 as the port of the cluster bus, since there is none.
func clusterNodes(c *session.Session, nodes []node) {
	var text []byte
	for _, n := range nodes {
		flags := "master"
		if n.myself {
			flags = "myself,master"
		}
		text = fmt.Appendf(text, "%s %s@0 %s - 0 0 1 connected", n.nodeID(), n.endpoint, flags)
		for _, r := range n.slots {
			text = fmt.Appendf(text, " %d", r.First)
			if r.Last > r.First {
				text = fmt.Appendf(text, "-%d", r.Last)
			}
		}
		text = append(text, '\n')
	}
	c.Out.Verbatim(string(text))
}

func clusterMyID(c *session.Session, _ *gate.Request) error {
	c.Out.String(endpointOf(c).nodeID())
	return nil
}

// clusterInfo fails only with /readyz: some clients send nothing to a failed cluster, and the live shards still serve.
func clusterInfo(c *session.Session, _ *gate.Request) error {
	state, served := "ok", keyslot.Count
	if c.Services.Upstream.Ready() != nil {
		state, served = "fail", 0
	}
	nodes := nodesOf(c)
	known := len(nodes)
	size := len(slices.DeleteFunc(nodes, func(n node) bool { return n.slots == nil }))
	c.Out.Verbatim(strings.Join([]string{
		"cluster_state:" + state,
		"cluster_slots_assigned:" + strconv.Itoa(keyslot.Count),
		"cluster_slots_ok:" + strconv.Itoa(served),
		"cluster_slots_pfail:0",
		"cluster_slots_fail:" + strconv.Itoa(keyslot.Count-served),
		"cluster_known_nodes:" + strconv.Itoa(known),
		"cluster_size:" + strconv.Itoa(size),
		"cluster_current_epoch:1",
		"cluster_my_epoch:1",
		"cluster_stats_messages_sent:0",
		"cluster_stats_messages_received:0",
		"",
	}, "\r\n"))
	return nil
}

func clusterKeySlot(c *session.Session, r *gate.Request) error {
	c.Out.Int(int64(keyslot.Of(r.Args[2])))
	return nil
}

// acceptReadMode answers READONLY and READWRITE. They only permit reads from a replica, and a master's are as good.
func acceptReadMode(c *session.Session, _ *gate.Request) error {
	c.Out.Status("OK")
	return nil
}
