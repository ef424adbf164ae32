package launch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// layout is one node's view of the cluster.
type layout struct {
	owners   []*Server           // by slot
	masterOf map[*Server]*Server // has every known node; nil for a master
}

func (l layout) equal(other layout) bool {
	return slices.Equal(l.owners, other.owners) && maps.Equal(l.masterOf, other.masterOf)
}

func (l layout) masters() []*Server {
	var masters []*Server
	for _, owner := range l.owners {
		if owner != nil && !slices.Contains(masters, owner) {
			masters = append(masters, owner)
		}
	}
	return masters
}

func (c *Cluster) layout() (layout, error) {
	node, err := c.anyRunning()
	if err != nil {
		return layout{}, err
	}
	return c.layoutSeenBy(node)
}

func (c *Cluster) layoutSeenBy(viewer *Server) (layout, error) {
	text, err := viewer.Text("CLUSTER", "NODES")
	if err != nil {
		return layout{}, err
	}
	byID := make(map[string]*Server)
	for node, id := range c.ids {
		byID[id] = node
	}
	l := layout{owners: make([]*Server, slotCount), masterOf: make(map[*Server]*Server)}
	for line := range strings.Lines(text) {
		// id address flags master ping pong epoch link slots...
		fields := strings.Fields(line)
		if len(fields) < 8 || byID[fields[0]] == nil {
			continue // a handshake, under a made-up id
		}
		node := byID[fields[0]]
		l.masterOf[node] = byID[fields[3]]
		for _, span := range fields[8:] {
			if strings.HasPrefix(span, "[") {
				continue // a migration, which has not changed the owner yet
			}
			from, to, _ := strings.Cut(span, "-")
			first, errFirst := strconv.Atoi(from)
			last, errLast := strconv.Atoi(cmp.Or(to, from))
			if err := cmp.Or(errFirst, errLast); err != nil {
				return layout{}, fmt.Errorf("CLUSTER NODES on %s: %w", viewer.Addr(), err)
			}
			for slot := first; slot <= last; slot++ {
				l.owners[slot] = node
			}
		}
	}
	return l, nil
}

func (c *Cluster) replicasIn(l layout, master *Server) []*Server {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(s *Server) bool { return l.masterOf[s] != master })
}

// Masters returns the nodes that own slots now, in slot order.
func (c *Cluster) Masters() ([]*Server, error) {
	l, err := c.layout()
	return l.masters(), err
}

// ReplicasOf returns the nodes that follow master now.
func (c *Cluster) ReplicasOf(master *Server) ([]*Server, error) {
	l, err := c.layout()
	if err != nil {
		return nil, err
	}
	return c.replicasIn(l, master), nil
}

// Slot returns the slot of key, as Redis computes it.
func (c *Cluster) Slot(key string) (int, error) {
	node, err := c.anyRunning()
	if err != nil {
		return 0, err
	}
	slot, err := node.Text("CLUSTER", "KEYSLOT", key)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(slot)
}

// Owner returns the master that owns slot now.
func (c *Cluster) Owner(slot int) (*Server, error) {
	l, err := c.layout()
	if err != nil {
		return nil, err
	}
	if slot < 0 || slot >= slotCount || l.owners[slot] == nil {
		return nil, fmt.Errorf("slot %d has no owner", slot)
	}
	return l.owners[slot], nil
}

// Locate returns the slot of key, its master, and another master to move it to.
func (c *Cluster) Locate(key string) (slot int, owner, other *Server, err error) {
	if slot, err = c.Slot(key); err != nil {
		return 0, nil, nil, err
	}
	l, err := c.layout()
	if err != nil {
		return 0, nil, nil, err
	}
	masters := l.masters()
	owner = l.owners[slot]
	if owner == nil || len(masters) < 2 {
		return 0, nil, nil, fmt.Errorf("slot %d needs an owner and one more master", slot)
	}
	return slot, owner, masters[(slices.Index(masters, owner)+1)%len(masters)], nil
}
