package conn

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/policy"
)

func (c *Conn) useOf(r *gate.Request) *policy.Use {
	return &policy.Use{Command: r.Entry.Name, Traits: r.Entry.Rules, Args: r.Args, Keys: r.Plan.Keys, Client: c.client, History: &c.history}
}

// Fail writes err as the reply of r. Every refusal comes this way, so the audit misses none.
func (c *Conn) Fail(r *gate.Request, err error) {
	c.Out.Error(err)
	if limitation, ok := errors.AsType[*errs.Limitation](err); ok {
		c.NoteUnsupported(cmp.Or(r.Entry.Name, "(unknown)"), limitation.Remedy)
	}
}

// NoteUnsupported tells the audit of a refusal that Redis would not have made.
func (c *Conn) NoteUnsupported(command, remedy string) {
	if !c.Anonymous() { // A stranger must not fill the report.
		c.rules.NoteUnsupported(&policy.Use{Command: command, Client: c.client}, remedy)
	}
}

// logBreak says who has ended another's hold, or may have.
func (c *Conn) logBreak(r *gate.Request) {
	event := "a hold was broken"
	if done := &r.Plan.Call; done.Outcome == call.Unknown {
		event = "a hold may have been broken"
	} else if done.Failed() || done.Reply.Int() != 1 {
		return
	}
	c.Services.Log.Warn(event, "command", r.Entry.Name, "name", string(r.Args[1]), "fence", string(r.Args[2]), "db", c.Identity.Mode.DB,
		"user", c.Identity.User, "client", c.Wire.RemoteAddr(), "client_name", c.Identity.Name)
}

// Label names the client to an operator: by its user, name or library, and its address.
func (c *Conn) Label() string {
	if c.label == "" {
		c.label = strings.TrimSpace(cmp.Or(c.Identity.User, c.Identity.Name, c.Identity.LibName) + " " + c.Wire.RemoteAddr().String())
	}
	return c.label
}

func (c *Conn) sampleOf(r *gate.Request, name []byte, amount int) keys.Sample {
	return keys.Sample{Name: name, Use: keys.Use{Command: r.Entry.Name, Client: c.Label()}, Amount: int64(amount), At: c.Scratch.Began}
}

// busySample is how many batches one stands for while the sidecar is busy.
const busySample = 8

// SampleHot counts one request for all of its batch.
func (c *Conn) SampleHot(r *gate.Request, batch int) {
	if c.Services.Load.Busy() {
		if rand.N(busySample) > 0 {
			return
		}
		batch *= busySample
	}
	if all := r.Plan.Keys; len(all) > 0 && r.Entry.Rules&policy.Channels == 0 {
		c.Services.Keys.Hot.Count(c.sampleOf(r, all[rand.IntN(len(all))], batch))
	}
}

// noteDecision counts a denial against whoever was denied.
func (c *Conn) noteDecision(r *gate.Request, d commands.Decision) {
	if d.Quota == "" || (d.Outcome != commands.Denied && d.Outcome != commands.ShadowDenied) {
		return
	}
	quota, subject, per, member := c.Snapshot.Table.Taker(&r.Plan, d.Quota)
	sample := c.sampleOf(r, subject, 1)
	sample.Scope = keys.Scope{Of: quota, Per: per, Shadow: d.Outcome == commands.ShadowDenied}
	sample.Member = member
	c.Services.Keys.Denied.Count(sample)
}

// NoteWait counts an acquire that has to wait, until end is called.
func (c *Conn) NoteWait(r *gate.Request) (end func()) {
	sample := c.sampleOf(r, r.Args[1], 1)
	sample.Scope = keys.Scope{Of: r.Entry.Command.Group, DB: c.Identity.Mode.DB}
	return c.Services.Keys.Waited.Begin(sample)
}

// observe records what an ordinary command shows of its client. size is the larger of its request and its reply.
func (c *Conn) observe(r *gate.Request, size int, waited time.Duration) {
	done := &r.Plan.Call
	took := done.Took
	if done.Doubtful {
		took = 0
	}
	if size >= keys.LeastBig && len(r.Plan.Keys) > 0 {
		c.Services.Keys.Big.Note(c.sampleOf(r, r.Plan.Keys[0], size))
	}
	if took > time.Duration(c.Snapshot.Config.Budget.Limit) {
		c.rules.NoteSlow(c.useOf(r))
	}
	if size >= policy.BigValue {
		c.rules.NoteBig(c.useOf(r))
		// Most of its cost is in the moving, which Redis's clock does not see.
		took = cmp.Or(took, waited)
	}
	if took > 0 && c.Services.Budget.Log.Wants(took, false) {
		c.Services.Budget.Log.Add(took, r.Args, c.Wire.RemoteAddr().String(), cmp.Or(c.Identity.Name, c.Identity.User))
	}
}
