package local

import (
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/session"
)

func writeText(w *resp.Writer, name, value string) {
	w.String(name)
	w.String(value)
}

func writeInt(w *resp.Writer, name string, value int64) {
	w.String(name)
	w.Int(value)
}

// asksFleet reads the option of a report.
func asksFleet(r *gate.Request) (bool, error) {
	if len(r.Args) > 2 || (len(r.Args) == 2 && !catalog.Is(r.Args[1], "FLEET")) {
		return false, errs.Bad("the syntax is " + r.Entry.Name + " [FLEET]")
	}
	return len(r.Args) == 2, nil
}

func gateReport(c *session.Session, r *gate.Request) error {
	findings := c.Services.Report.Findings()
	wide, err := asksFleet(r)
	if wide {
		findings, err = c.Services.Fleet.Findings(c.Services.Expired)
	}
	if err != nil {
		return err
	}
	findings = c.Snapshot.Rules.Review(findings)
	c.Out.Array(len(findings))
	for _, f := range findings {
		writeFinding(&c.Out.Writer, f)
	}
	return nil
}

// writeFinding leaves out the last two fields where they say nothing.
func writeFinding(w *resp.Writer, f finding.Finding) {
	w.Map(10 + min(int(f.AtOnce), 1) + min(len(f.Parameters), 1))
	writeText(w, "rule", f.Rule)
	writeText(w, "command", f.Command)
	writeText(w, "keys", f.Shape)
	writeText(w, "who", f.Who)
	writeInt(w, "count", f.Count)
	writeText(w, "fix", f.Fix)
	writeText(w, "level", string(f.Level))
	writeInt(w, "age", f.Age)
	writeText(w, "user", f.User)
	w.String("globs")
	w.Strings(f.Globs...)
	if f.AtOnce > 0 {
		writeInt(w, "at_once", int64(f.AtOnce))
	}
	if len(f.Parameters) > 0 {
		w.String("parameters")
		w.Strings(f.Parameters...)
	}
}

func gateScripts(c *session.Session, r *gate.Request) error {
	c.Scratch.Meter.Flush()
	scripts := c.Services.Budget.Summaries()
	wide, err := asksFleet(r)
	if wide {
		scripts, err = c.Services.Fleet.Scripts(c.Services.Expired)
	}
	if err != nil {
		return err
	}
	w := &c.Out.Writer
	w.Array(len(scripts))
	for _, script := range scripts {
		w.Map(10)
		writeText(w, "script", script.Name)
		writeText(w, "origin", string(script.Origin))
		writeInt(w, "calls", script.Calls)
		writeInt(w, "mean_us", script.Mean.Microseconds())
		writeInt(w, "worst_us", script.Worst.Microseconds())
		writeInt(w, "budget_us", script.Limit.Microseconds())
		writeInt(w, "overruns", script.Overruns)
		writeText(w, "state", script.State)
		writeText(w, "owner", script.Owner)
		writeText(w, "first_line", script.FirstLine)
	}
	return nil
}

func gateFleet(c *session.Session, _ *gate.Request) error {
	members, err := c.Services.Fleet.Members(c.Services.Expired)
	if err != nil {
		return err
	}
	w := &c.Out.Writer
	w.Array(len(members))
	for _, member := range members {
		w.Map(5)
		writeText(w, "id", member.ID)
		writeText(w, "version", member.Version)
		writeText(w, "config_hash", member.Hash)
		writeText(w, "mode", member.Mode)
		writeInt(w, "age", int64(member.Age.Seconds()))
	}
	return nil
}

func gateKeys(c *session.Session, r *gate.Request) error {
	watch, w, now := c.Services.Keys, &c.Out.Writer, time.Now()
	switch list := r.Args[1]; {
	case catalog.Is(list, "HOT"):
		writeKeys(w, watch.Hot.List(now), "key", "count", 0, func(keys.Key) {})
	case catalog.Is(list, "BIG"):
		writeKeys(w, watch.Big.List(now), "key", "bytes", 0, func(keys.Key) {})
	case catalog.Is(list, "DENIED"):
		writeKeys(w, watch.Denied.List(now), "subject", "count", 4, func(key keys.Key) {
			writeText(w, "quota", key.Of)
			writeText(w, "per", key.Per)
			writeText(w, "member", key.Member)
			w.String("shadow")
			w.Bool(key.Shadow)
		})
	case catalog.Is(list, "WAITED"):
		writeKeys(w, watch.Waited.List(now), "name", "count", 2, func(key keys.Key) {
			writeText(w, "kind", key.Of)
			writeInt(w, "waiting", key.Waiting)
		})
	default:
		return errs.Bad("the syntax is GATE.KEYS HOT|BIG|DENIED|WAITED")
	}
	return nil
}

// writeKeys writes the fields that all lists have, and so many more by writeMore.
func writeKeys(w *resp.Writer, listed []keys.Key, name, amount string, more int, writeMore func(keys.Key)) {
	w.Array(len(listed))
	for _, key := range listed {
		w.Map(4 + more)
		writeText(w, name, key.Name)
		writeInt(w, amount, key.Amount)
		writeText(w, "command", key.Command)
		writeText(w, "client", key.Client)
		writeMore(key)
	}
}
