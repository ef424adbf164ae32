package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// MasterName is the name under which the sentinels know the master.
const MasterName = "main"

const (
	sentinelCount = 3

	// The peers are listed because finding them takes the sentinels seconds.
	sentinelConfig = `sentinel myid %040[1]d
sentinel monitor %[2]s %[3]s %[4]d 2
sentinel down-after-milliseconds %[2]s 1000
sentinel failover-timeout %[2]s 3000
sentinel known-replica %[2]s %[3]s %[5]d
`
)

// Group is a master and a replica, watched by three sentinels that fail over
// after a second of silence.
type Group struct {
	// Nodes holds the first master, then the first replica.
	Nodes     []*Server
	Sentinels []*Server
}

// NewGroup starts a Sentinel group, with extra arguments for the two data
// nodes, and waits until it is able to fail over.
func NewGroup(args ...string) (*Group, error) {
	g := &Group{}
	if err := g.form(args); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (g *Group) form(args []string) error {
	master, err := NewServer(args...)
	if err != nil {
		return err
	}
	g.Nodes = append(g.Nodes, master)
	replica, err := NewReplica(master, args...)
	if err != nil {
		return err
	}
	g.Nodes = append(g.Nodes, replica)

	for range sentinelCount {
		s := &Server{ready: "Sentinel ID is"}
		if s.port, err = ReservePort(); err != nil {
			return err
		}
		g.Sentinels = append(g.Sentinels, s)
		if s.dir, err = newDir(); err != nil {
			return err
		}
	}
	for i, s := range g.Sentinels {
		path := filepath.Join(s.dir, "sentinel.conf")
		if err := os.WriteFile(path, g.config(i), 0o600); err != nil {
			return err
		}
		s.args = []string{path, "--sentinel"}
		if err := s.startOnOwnPort(); err != nil {
			return err
		}
	}
	return g.AwaitSettled()
}

func (g *Group) config(self int) []byte {
	master, replica := g.Nodes[0], g.Nodes[1]
	text := fmt.Appendf(nil, sentinelConfig, self+1, MasterName, host, master.Port(), replica.Port())
	for i, peer := range g.Sentinels {
		if i != self {
			text = fmt.Appendf(text, "sentinel known-sentinel %s %s %d %040d\n", MasterName, host, peer.Port(), i+1)
		}
	}
	if master.password != "" {
		text = fmt.Appendf(text, "sentinel auth-pass %s %q\n", MasterName, master.password)
	}
	return text
}

// Master returns the node that every running sentinel names as master. It is
// an error for them to differ, as they do during a failover.
func (g *Group) Master() (*Server, error) {
	var master *Server
	for _, s := range running(g.Sentinels) {
		addr, err := s.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName)
		if err != nil {
			return nil, err
		}
		named := byAddr(g.Nodes, strings.Join(addr, ":"))
		if named == nil || master != nil && named != master {
			return nil, fmt.Errorf("the sentinels differ: %s names %q", s.Addr(), addr)
		}
		master = named
	}
	if master == nil {
		return nil, errors.New("no sentinel is running")
	}
	return master, nil
}

// AwaitSettled waits until the sentinels agree on a running master, and the
// other node, if it is running, follows it. After Kill of the master, it so
// waits for the group's own failover. Sentinels take some ten seconds to
// demote a former master.
func (g *Group) AwaitSettled() error { return await("the Sentinel group to settle", g.settled) }

func (g *Group) settled() error {
	master, err := g.Master()
	if err != nil {
		return err
	}
	if !master.Running() {
		return fmt.Errorf("master %s is down", master.Addr())
	}
	for _, node := range running(g.Nodes) {
		if node == master {
			continue
		}
		if err := node.follows(master); err != nil {
			return err
		}
		for _, s := range running(g.Sentinels) {
			if err := s.seesReplica(node); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Server) seesReplica(replica *Server) error {
	state, err := s.Do("SENTINEL", "REPLICAS", MasterName)
	if err != nil {
		return err
	}
	for _, pair := range [][2]string{{"port", strconv.Itoa(replica.Port())}, {"flags", "slave"}, {"master-link-status", "ok"}} {
		if i := slices.Index(state, pair[0]); i < 0 || state[i+1] != pair[1] {
			return fmt.Errorf("sentinel %s does not see %s with %s %s", s.Addr(), replica.Addr(), pair[0], pair[1])
		}
	}
	return nil
}

// Failover has the replica promoted, and returns it once every running
// sentinel names it. A former master that is running goes on taking writes,
// which are lost, until it is demoted: AwaitSettled waits for that.
func (g *Group) Failover() (*Server, error) {
	old, err := g.Master()
	if err != nil {
		return nil, err
	}
	heir := g.Nodes[1-slices.Index(g.Nodes, old)]
	leader := running(g.Sentinels)[0]
	promoted := func() error { return heir.expect("role", "master", "INFO", "replication") }
	err = awaitPrompting("the replica's promotion", failoverRetry,
		func() error { return leader.run("SENTINEL", "FAILOVER", MasterName) }, promoted)
	if err != nil {
		return nil, err
	}
	return heir, await("the sentinels to name the new master", func() error {
		master, err := g.Master()
		if err == nil && master != heir {
			return fmt.Errorf("they name %s", master.Addr())
		}
		return err
	})
}

// Addrs returns every sentinel's host:port.
func (g *Group) Addrs() []string { return addrs(g.Sentinels) }

// Close closes the sentinels and both nodes.
func (g *Group) Close() { closeAll(slices.Concat(g.Sentinels, g.Nodes)) }
