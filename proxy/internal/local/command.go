package local

import (
	"bytes"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/glob"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/session"
)

// maxAsked bounds the names of one COMMAND INFO or DOCS, each of which makes a long reply.
const maxAsked = 1000

var gateCommands = []*commands.Command{
	{Name: "GATE.REPORT", Group: "admin", Summary: "Lists the policy findings, the most pressing first; with FLEET, those of all sidecars."},
	{Name: "GATE.HOLDS", Group: "admin", Summary: "Lists who has the locks, semaphores and once-records, a page at a time."},
	{Name: "GATE.FLEET", Group: "admin", Summary: "Lists the sidecars of the fleet."},
	{Name: "GATE.KEYS", Group: "admin", Summary: "Lists the HOT or the BIG keys, the subjects DENIED most, or the holds WAITED for most."},
	{Name: "GATE.SCRIPTS", Group: "admin", Summary: "Lists each script's time against its budget."},
}

// commandList is the commands that the upstream's table lacks.
type commandList []*commands.Command

func (l commandList) named(name []byte) *commands.Command {
	if at := slices.IndexFunc(l, func(command *commands.Command) bool { return catalog.Is(name, command.Name) }); at >= 0 {
		return l[at]
	}
	return nil
}

// describeCommands answers COMMAND with the upstream's reply and the sidecar's own commands joined.
func describeCommands(c *session.Session, r *gate.Request) error {
	own := commandList(slices.Concat(c.Snapshot.Table.Commands(), gateCommands))
	sub := "INFO"
	var names [][]byte
	if len(r.Args) > 1 {
		sub = strings.ToUpper(string(r.Args[1]))
		names = r.Args[2:]
	}
	if sub == "GETKEYS" && len(names) > 0 && own.named(names[0]) != nil {
		return writeOwnKeys(c, names)
	}
	if len(names) > maxAsked && (sub == "INFO" || sub == "DOCS") {
		return errs.Unsupported("COMMAND "+sub+" takes at most 1000 names", "ask for fewer names at once")
	}

	w := &c.Out.Writer
	theirs := askCommand(c, sub, r.Args)
	n, items := theirs.Reply.Open()
	switch {
	case sub == "INFO" && len(names) > 0:
		w.Array(len(names))
		for _, name := range names {
			item := items.Next()
			if command := own.named(name); command != nil {
				writeInfo(c, command)
			} else if len(item) > 0 {
				w.Raw(item)
			} else {
				w.Nil()
			}
		}
	case sub == "INFO":
		w.Array(n + len(own))
		w.Raw(resp.Raw(items))
		for _, command := range own {
			writeInfo(c, command)
		}
	case sub == "DOCS":
		own = slices.DeleteFunc(own, func(command *commands.Command) bool {
			return len(names) > 0 && !slices.ContainsFunc(names, func(name []byte) bool { return catalog.Is(name, command.Name) })
		})
		w.Map(n/2 + len(own))
		w.Raw(resp.Raw(items))
		for _, command := range own {
			writeDocs(w, command)
		}
	case sub == "COUNT" && len(names) == 0:
		w.Int(theirs.Reply.Int() + int64(len(own)))
	case sub == "LIST" && theirs.Reply.IsList():
		own = slices.DeleteFunc(own, func(command *commands.Command) bool { return !listed(command, names) })
		w.Array(n + len(own))
		w.Raw(resp.Raw(items))
		for _, command := range own {
			w.String(strings.ToLower(command.Name))
		}
	case theirs.Failed():
		return theirs.Err()
	default:
		w.Raw(theirs.Reply)
	}
	return nil
}

// askCommand returns the upstream's part. Clients send COMMAND as they connect, so one that is down is not waited for.
func askCommand(c *session.Session, sub string, args [][]byte) *call.Call {
	facts := c.Snapshot.Facts
	down := c.Services.Upstream.Ready() != nil
	inTable := facts != nil && (sub == "INFO" || sub == "COUNT")
	switch {
	case down && !inTable:
		return &call.Call{Outcome: call.NotRun, Cause: c.Services.Upstream.Trouble()}
	case down || c.Snapshot.Embedded(): // The store answers every subcommand with its whole table.
		return &call.Call{Reply: fromTable(facts.Commands, sub, args)}
	case sub == "INFO" && len(args) == 2: // Redis 6.2 reads this as a list of no names.
		args = args[:1]
	}
	ask := &call.Call{Frame: resp.Command(args...), ReadOnly: true, Addr: c.Home()}
	c.Services.Upstream.Do(c.Identity.Mode, ask)
	if ask.Outcome != call.Answered && inTable { // A client keeps the list, and must not get one that lacks Redis's commands.
		return &call.Call{Reply: fromTable(facts.Commands, sub, args)}
	}
	return ask
}

func fromTable(table resp.Raw, sub string, args [][]byte) resp.Raw {
	var w resp.Writer
	switch infos := table.List(); {
	case sub == "COUNT":
		w.Int(int64(len(infos)))
	case sub == "INFO" && len(args) <= 2:
		return table
	case sub == "INFO":
		w.Array(len(args) - 2)
		for _, name := range args[2:] {
			if at := slices.IndexFunc(infos, func(info resp.Raw) bool { return bytes.EqualFold(info.List()[0].Text(), name) }); at >= 0 {
				w.Raw(infos[at])
			} else {
				w.Nil()
			}
		}
	default:
		w.Error(errs.Bad("the embedded store has only COMMAND COUNT, INFO and DOCS"))
	}
	return w.Buf
}

// listed applies the FILTERBY of COMMAND LIST, which Redis has already checked.
func listed(command *commands.Command, filter [][]byte) bool {
	switch {
	case len(filter) < 3:
		return true
	case catalog.Is(filter[1], "PATTERN"):
		return glob.Match(strings.ToUpper(string(filter[2])), []byte(command.Name))
	}
	return catalog.Is(filter[1], "ACLCAT") && slices.Contains(registry.CategoriesOf(command), "@"+strings.ToLower(string(filter[2])))
}

func writeOwnKeys(c *session.Session, args [][]byte) error {
	e := c.Snapshot.Commands.Named(args[0])
	if e.Kind != registry.Own {
		return errs.Bad("The command has no key arguments")
	}
	var planner commands.Planner
	var plan commands.Plan
	if err := planner.Plan(c.Snapshot.Table, c.Snapshot.Clock, e.Command, args, &plan); err != nil {
		return err
	}
	c.Out.Array(len(plan.Keys))
	for _, key := range plan.Keys {
		c.Out.Bulk(key)
	}
	return nil
}
