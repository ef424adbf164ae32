package launch

import (
	"fmt"
	"slices"
	"strconv"
)

// Migration is a slot on its way between two masters. Until Finish, From
// answers ASK for a key that it does not hold, and TRYAGAIN for a call that
// needs keys on both sides.
type Migration struct {
	From, To *Server
	cluster  *Cluster
	slot     int
}

// MigrateSlot moves a slot and all its keys to the master to.
func (c *Cluster) MigrateSlot(slot int, to *Server) error {
	m, err := c.BeginMigration(slot, to)
	if err != nil {
		return err
	}
	return m.Finish()
}

// BeginMigration marks a slot as moving to the master to. No key moves yet.
func (c *Cluster) BeginMigration(slot int, to *Server) (*Migration, error) {
	from, err := c.Owner(slot)
	if err != nil {
		return nil, err
	}
	if from == to {
		return nil, fmt.Errorf("%s already owns slot %d", to.Addr(), slot)
	}
	m := &Migration{From: from, To: to, cluster: c, slot: slot}
	if err := m.setSlot(to, "IMPORTING", from); err != nil {
		return nil, err
	}
	if err := m.setSlot(from, "MIGRATING", to); err != nil {
		return nil, err
	}
	return m, nil
}

// MoveKeys moves the given keys of the slot. Absent ones are passed over.
func (m *Migration) MoveKeys(keys ...string) error {
	command := []string{"MIGRATE", host, strconv.Itoa(m.To.Port()), "", "0", millis(queryTimeout)}
	if m.To.password != "" {
		command = append(command, "AUTH", m.To.password)
	}
	return m.From.run(slices.Concat(command, []string{"KEYS"}, keys)...)
}

// MoveAll moves every key that is left.
func (m *Migration) MoveAll() error {
	for {
		keys, err := m.From.Do("CLUSTER", "GETKEYSINSLOT", strconv.Itoa(m.slot), "100")
		if err != nil || len(keys) == 0 {
			return err
		}
		if err := m.MoveKeys(keys...); err != nil {
			return err
		}
	}
}

// Finish moves every key that is left, hands the slot over, and waits until
// all running nodes know it.
func (m *Migration) Finish() error {
	if err := m.MoveAll(); err != nil {
		return err
	}
	// The new owner goes first, or the two would redirect to each other.
	for _, node := range []*Server{m.To, m.From} {
		if err := m.setSlot(node, "NODE", m.To); err != nil {
			return err
		}
	}
	return m.cluster.converge("the slot's new owner to be known", m.known, m.announce)
}

// announce repeats the new owner's claim under the highest epoch. The epoch it
// took at the hand-over is too low if it had not yet heard of the last one.
func (m *Migration) announce() error {
	if err := m.To.run("CLUSTER", "BUMPEPOCH"); err != nil {
		return err
	}
	return m.cluster.gossip()
}

func (m *Migration) known() error {
	for _, node := range running(m.cluster.Nodes) {
		l, err := m.cluster.layoutSeenBy(node)
		if err != nil {
			return err
		}
		if l.owners[m.slot] != m.To {
			return fmt.Errorf("%s has slot %d elsewhere", node.Addr(), m.slot)
		}
	}
	return nil
}

func (m *Migration) setSlot(on *Server, state string, peer *Server) error {
	return on.run("CLUSTER", "SETSLOT", strconv.Itoa(m.slot), state, m.cluster.ids[peer])
}
