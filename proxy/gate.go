package proxy

import (
	"crypto/sha1"
	"encoding/hex"
	"strings"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/policy"
)

// admit is the gate. Nothing reaches Redis without passing it.
func (c *client) admit(r *request) error {
	if err := c.lookUp(r); err != nil {
		return err
	}
	if !catalog.Fits(r.entry.arity, len(r.args)) {
		return errs.Arity(r.entry.name)
	}
	if c.stranger() && r.entry.traits&beforeAuth == 0 {
		return errs.ErrNoAuth
	}
	if err := c.checkState(r.entry); err != nil {
		return err
	}
	if err := c.permit(r); err != nil {
		return err
	}
	if err := c.checkPolicy(r); err != nil {
		return err
	}
	if r.script != nil {
		return c.server.budget.Admit(r.script, c.user)
	}
	return nil
}

// permit plans a request, if its user may run it on those keys.
func (c *client) permit(r *request) error {
	if err := c.permitCommand(r); err != nil {
		return err
	}
	if err := c.plan(r); err != nil {
		return err
	}
	return c.permitKeys(r)
}

// route admits the last pending request, and runs it now unless it can go with the rest.
func (c *client) route(r *request) {
	r.refusal = c.admit(r)
	e := r.entry
	switch {
	case r.refusal != nil:
		c.tx.refused(r)
	case c.tx.open && e.traits&notQueued == 0:
		c.alone(c.enqueue)
	case e.local != nil:
		c.alone(c.runLocal)
	case r.plan.Wait != nil:
		c.alone(c.acquire)
	case e.own != nil:
	case e.redis.MayBlock(r.args):
		c.alone(c.runBlocking)
	case e.spread != nil && c.server.up.Cluster():
		c.spread(r)
	}
}

func (c *client) lookUp(r *request) (err error) {
	if r.entry, err = c.view.lookUp(r.args); c.view.facts != nil || !r.entry.standIn {
		return err
	}
	if c.stranger() {
		return errs.ErrNoAuth
	}
	// One wait serves a whole pipeline.
	if len(c.pending) < 2 || c.pending[len(c.pending)-2].refusal == nil {
		c.server.up.AwaitFacts()
	}
	if c.adopt(c.server.currentView()); c.view.facts == nil {
		return errs.Unavailable(c.server.up.Trouble())
	}
	r.entry, err = c.view.lookUp(r.args)
	return err
}

// checkState refuses what this connection cannot do as it stands.
func (c *client) checkState(e *entry) error {
	switch {
	case e.refusal != nil:
		return e.refusal
	case c.tx.open && e.traits&notInMulti != 0:
		return errs.Bad("Command not allowed inside a transaction")
	case c.subs != nil && !c.mode.RESP3 && e.traits&whileSubscribed == 0 && c.subs.active():
		return errs.Bad("Can't execute '" + strings.ToLower(e.name) +
			"': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context")
	}
	return nil
}

func (c *client) grant(r *request) access.Grant {
	if c.account.NamesSubcommand(r.entry.name, r.args) {
		return access.ByName
	}
	return r.entry.grants[c.account.Index]
}

func (c *client) permitCommand(r *request) error {
	if e := r.entry; c.account != nil && e.traits&forEveryone == 0 && c.grant(r) == access.NotGranted {
		return errs.NoPerm(c.user, "run the '"+strings.ToLower(e.name)+"' command")
	}
	return nil
}

// plan finds the request's keys, in c.keys, and the call that it comes to.
func (c *client) plan(r *request) error {
	e, keys := r.entry, &c.keys
	if e.own != nil {
		r.script, r.plan.Call.Frame = e.account, nil
		if err := c.planner.Plan(c.view.table, c.server.clock, e.own, r.args, &r.plan); err != nil {
			return err
		}
		keys.Reset()
		for _, key := range r.plan.Keys {
			keys.Add(key, r.plan.GivenKey)
		}
		return nil
	}
	if e.redis == nil {
		keys.Reset()
		return nil
	}
	if !keys.Find(e.redis, r.args) {
		if err := c.askKeys(r); err != nil {
			return err
		}
	}
	relay := &r.plan.Call
	if relay.ReadOnly = e.redis.ReadOnly; len(keys.All) > 0 {
		relay.Key = keys.All[0]
	}
	if e.rules&policy.RawScript != 0 {
		relay.Foreign, relay.Timed, r.script = true, true, c.server.budget.ClientScript(scriptName(e, r.args[1]))
	}
	return nil
}

// askKeys has Redis find the keys of a command whose table entry does not.
func (c *client) askKeys(r *request) error {
	ask := call.Call{Frame: resp.Command(append([][]byte{[]byte("COMMAND"), []byte("GETKEYS")}, r.args...)...), ReadOnly: true}
	c.server.up.Do(c.mode, &ask)
	if string(ask.Reply.Word()) == "UNAVAILABLE" {
		return errs.From(ask.Reply)
	} else if ask.Reply.IsError() {
		return errs.Bad("the keys of this command could not be found, so it was not sent: " + string(ask.Reply.Text()))
	}
	for _, key := range ask.Reply.List() {
		c.keys.Add(key.Text(), r.entry.redis.Writes)
	}
	c.keys.GuessWritten(r.entry.redis)
	return nil
}

// scriptName is the SHA-1 of a script, however it is sent, or the name of a function.
func scriptName(e *entry, arg []byte) string {
	switch {
	case strings.HasPrefix(e.name, "FCALL"):
		return "function:" + errs.Printable(arg)
	case strings.HasPrefix(e.name, "EVALSHA"):
		return strings.ToLower(errs.Printable(arg))
	}
	sum := sha1.Sum(arg)
	return hex.EncodeToString(sum[:])
}

// permitKeys keeps a limited user to its own keys and channels.
func (c *client) permitKeys(r *request) error {
	user, e := c.account, r.entry
	switch {
	case user == nil || !user.Limited || e.traits&showsNoKeys != 0:
		return nil
	case e.rules&policy.Channels != 0 && e.local != nil:
		return user.CheckChannels(r.args[1:], e.name == "PSUBSCRIBE")
	case e.rules&policy.Channels != 0:
		return user.CheckChannels(r.args[1:2], false)
	}
	reachesOthers := len(c.keys.All) == 0 || c.keys.Indirect || e.rules&(policy.RawScript|policy.Dangerous) != 0 || access.HidesKeys(e.name)
	if reachesOthers && c.grant(r) != access.ByName {
		return errs.NoPerm(c.user, "run this '"+strings.ToLower(e.name)+"' command: it could reach or show other keys, so it must be granted by name")
	}
	return user.CheckKeys(c.keys.All)
}

func (c *client) checkPolicy(r *request) error {
	e, rules := r.entry, c.view.rules
	if e.own != nil && !r.plan.GivenKey && (r.plan.InlineLimit == "" || !rules.WatchesInlineLimits()) && !c.tx.open {
		return nil
	}
	c.use = policy.Use{Command: e.name, Traits: e.rules, Args: r.args, Keys: &c.keys, Who: c.who(), Cluster: c.server.up.Cluster()}
	if c.tx.open || e.name == "WATCH" {
		c.use.InTransaction, c.use.Anchor = true, c.tx.anchor
	}
	if r.plan.InlineLimit != "" {
		if err := rules.CheckInlineLimit(&c.use, r.plan.InlineLimit); err != nil {
			return err
		}
	}
	if e.own != nil && !r.plan.GivenKey {
		return rules.CheckSlots(&c.use)
	}
	if c.tx.session == nil {
		rules.CheckTrail(&c.trail, &c.use, c.began)
	}
	return rules.Check(&c.use)
}
