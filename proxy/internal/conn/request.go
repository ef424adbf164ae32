package conn

import (
	"errors"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/meter"
	"github.com/atomgate/atomgate/proxy/internal/policy"
)

// Admit passes r through the gate, and asks Redis for its keys if the gate needs that.
func (c *Conn) Admit(r *gate.Request, tx gate.Tx, subscribed bool) error {
	c.caller = gate.Caller{
		Account: c.Account, User: c.User, Name: c.Name, Cluster: c.Upstream.Cluster(),
		PubSubOnly: subscribed && !c.Mode.RESP3, Tx: tx, Trail: &c.trail, Now: c.Began,
	}
	err := c.Gate.Admit(&c.Snapshot.Snapshot, &c.caller, r)
	if err == nil || !errors.Is(err, gate.ErrNeedsKeys) {
		return err
	}
	if r.ToldKeys, err = c.askKeys(r.Args); err != nil {
		return err
	}
	return c.Gate.Admit(&c.Snapshot.Snapshot, &c.caller, r)
}

func (c *Conn) askKeys(args [][]byte) (resp.Raw, error) {
	question := slices.Concat([][]byte{[]byte("COMMAND"), []byte("GETKEYS")}, args)
	ask := call.Call{Frame: resp.Command(question...), ReadOnly: true}
	c.Upstream.Do(c.Mode, &ask)
	if ask.Reply.IsError() {
		return nil, errs.Bad("the keys of this command could not be found, so it was not sent: " + ask.Problem())
	}
	return ask.Reply, ask.Err()
}

// Answer writes the reply of a request whose call is done, and records what it came to.
func (c *Conn) Answer(r *gate.Request) {
	c.Meter.Outcome(&r.Plan, r.Plan.Reply(&c.Out))
	if r.Script != nil {
		c.Meter.Spend(r, &r.Plan.Call, c.Client())
	} else if e := r.Entry; c.Snapshot.Rules.Follows(e.Rules) {
		use := policy.Use{Command: e.Name, Traits: e.Rules, Args: r.Args}
		c.Snapshot.Rules.Saw(&c.trail, &use, r.Plan.Call.Reply, c.Began)
	}
}

// Client names the connection to the meter.
func (c *Conn) Client() meter.Client { return meter.Client{User: c.User, Name: c.Name, Conn: c.Guard} }
