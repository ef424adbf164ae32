package launch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	shardCount = 3
	slotCount  = 16384

	gossipInterval = 250 * time.Millisecond
	// A replica gives a manual failover up after five seconds.
	failoverRetry = 6 * time.Second
)

// ClusterOptions shapes a cluster. The zero value is three masters alone.
type ClusterOptions struct {
	// Replicas is the number of replicas of each master.
	Replicas int
	// NodeTimeout is how long a node may be silent before it counts as failed:
	// 15 s by default. About a second makes the cluster fail over quickly.
	NodeTimeout time.Duration
	// Args are extra arguments for every node.
	Args []string
	// Binaries are the servers of the first nodes, as during an upgrade.
	Binaries []string
}

// Cluster is a Redis Cluster of three shards. A dead shard does not stop the
// others, unless Args turn cluster-require-full-coverage back on.
type Cluster struct {
	// Nodes begins with the first masters, in slot order. Node i of the rest
	// starts as a replica of node i%3.
	Nodes []*Server
	ids   map[*Server]string
	args  []string
}

// NewCluster starts a cluster, and waits until every node knows all of it.
func NewCluster(opts ClusterOptions) (*Cluster, error) {
	c := &Cluster{ids: make(map[*Server]string)}
	if err := c.form(opts); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) form(opts ClusterOptions) error {
	c.args = slices.Concat([]string{
		"--cluster-enabled", "yes",
		"--cluster-node-timeout", millis(cmp.Or(opts.NodeTimeout, 15*time.Second)),
		"--cluster-require-full-coverage", "no",
		// A replica stays with its master, and may always succeed it.
		"--cluster-allow-replica-migration", "no",
		"--cluster-replica-validity-factor", "0",
	}, opts.Args)
	for i := range shardCount * (1 + opts.Replicas) {
		var binary string
		if i < len(opts.Binaries) {
			binary = opts.Binaries[i]
		}
		node, err := c.addNode(binary)
		if err != nil {
			return err
		}
		// Distinct epochs spare the nodes from settling collisions by gossip.
		if err := node.run("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1)); err != nil {
			return err
		}
	}
	for i, master := range c.Nodes[:shardCount] {
		add := []string{"CLUSTER", "ADDSLOTS"}
		for slot := i * slotCount / shardCount; slot < (i+1)*slotCount/shardCount; slot++ {
			add = append(add, strconv.Itoa(slot))
		}
		if err := master.run(add...); err != nil {
			return err
		}
	}
	if err := c.gossip(); err != nil {
		return err
	}
	for i, replica := range c.Nodes[shardCount:] {
		follow := func() error { return replica.run("CLUSTER", "REPLICATE", c.ids[c.Nodes[i%shardCount]]) }
		if err := await("a replica to meet its master", follow); err != nil {
			return err
		}
	}
	return c.AwaitSettled()
}

func (c *Cluster) addNode(binary string) (*Server, error) {
	node, err := NewServerOf(binary, c.args...)
	if err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, node)
	c.ids[node], err = node.Text("CLUSTER", "MYID")
	return node, err
}

// AddMaster adds a master that has no slots, and waits until every node knows it.
func (c *Cluster) AddMaster() (*Server, error) {
	node, err := c.addNode("")
	if err == nil {
		err = c.gossip()
	}
	if err != nil {
		return nil, err
	}
	return node, c.AwaitSettled()
}

// gossip makes the running nodes tell each other their state now. Left alone,
// two of them may not speak for half the node timeout. The price is that Redis
// may replace their link, and drop a message that is on it.
func (c *Cluster) gossip() error {
	nodes := running(c.Nodes)
	for _, from := range nodes {
		for _, to := range nodes {
			if from == to {
				continue
			}
			if err := from.run("CLUSTER", "MEET", host, strconv.Itoa(to.Port())); err != nil {
				return err
			}
		}
	}
	return nil
}

// AwaitSettled waits until the running nodes agree on a layout in which every
// slot has a running master and every running replica is in step. After Kill
// of a master that has a replica, it so waits for the cluster's own failover.
func (c *Cluster) AwaitSettled() error {
	return c.converge("the cluster to settle", c.settled, func() error {
		masters, err := c.Masters()
		if err != nil || len(running(masters)) < len(masters) {
			return err // an election is due, and gossip could cost it a vote
		}
		return c.gossip()
	})
}

// converge awaits check, and then the links that gossip has disturbed.
func (c *Cluster) converge(what string, check, prompt func() error) error {
	if err := awaitPrompting(what, gossipInterval, prompt, check); err != nil {
		return err
	}
	return await("the cluster's links", c.linked)
}

func (c *Cluster) linked() error {
	nodes := running(c.Nodes)
	for _, node := range nodes {
		text, err := node.Text("CLUSTER", "NODES")
		if err != nil {
			return err
		}
		for line := range strings.Lines(text) {
			pending := strings.Contains(line, "handshake") || strings.Contains(line, "disconnected")
			about := func(peer *Server) bool { return strings.Contains(line, peer.Addr()+"@") }
			if pending && slices.ContainsFunc(nodes, about) {
				return fmt.Errorf("%s has %s", node.Addr(), line)
			}
		}
	}
	return nil
}

func (c *Cluster) settled() error {
	nodes := running(c.Nodes)
	agreed, err := c.layout()
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := node.expect("cluster_state", "ok", "CLUSTER", "INFO"); err != nil {
			return err
		}
		seen, err := c.layoutSeenBy(node)
		if err != nil {
			return err
		}
		if !seen.equal(agreed) {
			return fmt.Errorf("%s and %s see different layouts", node.Addr(), nodes[0].Addr())
		}
		if err := c.listsReplicas(node, agreed); err != nil {
			return err
		}
	}
	for _, master := range agreed.masters() {
		if !master.Running() {
			return fmt.Errorf("master %s is down", master.Addr())
		}
	}
	for _, node := range nodes {
		master, known := agreed.masterOf[node]
		if !known {
			return fmt.Errorf("%s has not joined", node.Addr())
		}
		if master != nil {
			if err := node.follows(master); err != nil {
				return err
			}
		}
	}
	return nil
}

// listsReplicas checks CLUSTER SLOTS, which clients read: it hides a replica
// until node has heard that it holds data.
func (c *Cluster) listsReplicas(node *Server, l layout) error {
	listed, err := node.Do("CLUSTER", "SLOTS")
	if err != nil {
		return err
	}
	for _, master := range l.masters() {
		for _, replica := range running(c.replicasIn(l, master)) {
			if !slices.Contains(listed, c.ids[replica]) {
				return fmt.Errorf("%s does not list replica %s", node.Addr(), replica.Addr())
			}
		}
	}
	return nil
}

// Failover promotes a replica of master and returns it once the cluster has
// settled. If master is running no write is lost, and it becomes a replica;
// if it is down or paused the promotion is forced.
func (c *Cluster) Failover(master *Server) (*Server, error) {
	replicas, err := c.ReplicasOf(master)
	if err != nil {
		return nil, err
	}
	if replicas = running(replicas); len(replicas) == 0 {
		return nil, fmt.Errorf("%s has no running replica", master.Addr())
	}
	heir := replicas[0]
	command := []string{"CLUSTER", "FAILOVER"}
	if !master.Running() {
		command = append(command, "TAKEOVER")
	}
	err = awaitPrompting("the replica's promotion", failoverRetry,
		func() error { return heir.run(command...) },
		func() error { return heir.expect("role", "master", "INFO", "replication") })
	if err != nil {
		return nil, err
	}
	return heir, c.AwaitSettled()
}

// Addrs returns every node's host:port.
func (c *Cluster) Addrs() []string { return addrs(c.Nodes) }

// URL returns the first node's URL.
func (c *Cluster) URL() string { return c.Nodes[0].URL() }

// Close closes every node.
func (c *Cluster) Close() { closeAll(c.Nodes) }

func (c *Cluster) anyRunning() (*Server, error) {
	if nodes := running(c.Nodes); len(nodes) > 0 {
		return nodes[0], nil
	}
	return nil, errors.New("no node of the cluster is running")
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
