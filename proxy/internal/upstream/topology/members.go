package topology

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
)

// unknownHost is the endpoint of a node that is told to announce its host name, and has none.
const unknownHost = "?"

// member is one node of a cluster, be it a master or not.
type member struct {
	id string
	// names are the host name and IP address that it announces.
	names []string
}

// members are a cluster's nodes, by the address to dial.
type members map[string]member

func (m members) names() map[string][]string {
	names := map[string][]string{}
	for addr, member := range m {
		names[addr] = member.names
	}
	return names
}

// readMembers finds the nodes in the CLUSTER SLOTS of source, and replaces each one's Addr by the address to dial.
func readMembers(ranges []redis.ClusterSlot, source string) (members, error) {
	// A null endpoint means the host that was asked. Nodes that share a port cannot all be there.
	preferIP := clash(ranges, source, false) != ""
	if addr := clash(ranges, source, preferIP); addr != "" {
		return nil, fmt.Errorf("several nodes of the cluster announce no host and the port %s, so they cannot be told apart; "+
			"set their cluster-announce-hostname, or cluster-preferred-endpoint-type to ip", endpoint.PortOf(addr))
	}
	found := members{}
	for _, r := range ranges {
		for i, n := range r.Nodes {
			addr := addrOf(n, source, preferIP)
			found[addr] = member{id: n.ID, names: []string{endpoint.HostOf(addr), n.NetworkingMetadata["hostname"], n.NetworkingMetadata["ip"]}}
			r.Nodes[i].Addr = addr
		}
	}
	return found, nil
}

// clash returns an endpoint without a host that would lead to the address of another node, or "".
func clash(ranges []redis.ClusterSlot, source string, preferIP bool) string {
	nodeAt := map[string]redis.ClusterNode{}
	for _, r := range ranges {
		for _, n := range r.Nodes {
			addr := addrOf(n, source, preferIP)
			other, taken := nodeAt[addr]
			guessed := lacksHost(n.Addr) || lacksHost(other.Addr)
			lost := endpoint.PortOf(n.Addr) == "0" // The cluster itself does not know where it is.
			if taken && other.ID != n.ID && guessed && !lost {
				return n.Addr
			}
			nodeAt[addr] = n
		}
	}
	return ""
}

func addrOf(n redis.ClusterNode, source string, preferIP bool) string {
	if !lacksHost(n.Addr) {
		return n.Addr
	}
	host := endpoint.HostOf(source)
	if preferIP || endpoint.IsSocket(source) || endpoint.HostOf(n.Addr) == unknownHost {
		host = cmp.Or(n.NetworkingMetadata["ip"], host)
	}
	if host == "" { // A node that has met no other does not know its own IP address.
		return source
	}
	return net.JoinHostPort(host, endpoint.PortOf(n.Addr))
}

func lacksHost(addr string) bool {
	host := endpoint.HostOf(addr)
	return host == "" || host == unknownHost
}

// bracketed makes a dialable address of one as Redis writes it, which is IPv6 without brackets.
func bracketed(addr string) string {
	colon := strings.LastIndexByte(addr, ':')
	return net.JoinHostPort(strings.Trim(addr[:max(colon, 0)], "[]"), addr[colon+1:])
}

// addSlotless adds the members that only CLUSTER NODES lists, such as a new
// master that is importing its first slot. An entry is "ID IP:PORT@BUS[,HOSTNAME] ...".
func (m members) addSlotless(nodes string) {
	known := map[string]bool{}
	for _, member := range m {
		known[member.id] = true
	}
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line)
		if len(fields) < 2 || known[fields[0]] {
			continue
		}
		addr, rest, _ := strings.Cut(fields[1], "@")
		addr = bracketed(addr)
		names := []string{endpoint.HostOf(addr)}
		if more := strings.Split(rest, ","); len(more) > 1 {
			names = append(names, more[1])
		}
		for _, name := range names {
			if name != "" {
				m[net.JoinHostPort(name, endpoint.PortOf(addr))] = member{id: fields[0], names: names}
			}
		}
	}
}

// named returns the address of the member that a redirect from speaker names, or "".
// Without a host, that is the only other member that has the port.
func (m members) named(redirect, speaker string) string {
	redirect = bracketed(redirect)
	if _, known := m[redirect]; known {
		return redirect
	}
	var fitting []string
	for addr, member := range m {
		hostFits := lacksHost(redirect) || slices.Contains(member.names, endpoint.HostOf(redirect))
		if hostFits && addr != speaker && endpoint.PortOf(addr) == endpoint.PortOf(redirect) {
			fitting = append(fitting, addr)
		}
	}
	// A slotless member is there under each of its names.
	if len(fitting) == 0 || slices.ContainsFunc(fitting, func(addr string) bool { return m[addr].id != m[fitting[0]].id }) {
		return ""
	}
	return slices.Min(fitting)
}
