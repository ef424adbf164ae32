package proxy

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
)

// maxAsked bounds the names of one COMMAND INFO or DOCS, each of which makes a long reply.
const maxAsked = 1000

var gateCommands = []*commands.Command{
	{Name: "GATE.REPORT", Group: "admin", Summary: "Lists the policy findings, most frequent first."},
	{Name: "GATE.SCRIPTS", Group: "admin", Summary: "Lists each script's time against its budget."},
}

// command answers COMMAND with the upstream's reply and the sidecar's own commands joined.
func (c *client) command(w *resp.Writer, args [][]byte) error {
	own := slices.Concat(c.view.table.Commands(), gateCommands)
	named := func(name []byte) *commands.Command {
		if at := slices.IndexFunc(own, func(command *commands.Command) bool { return catalog.Is(name, command.Name) }); at >= 0 {
			return own[at]
		}
		return nil
	}
	sub, names := "INFO", args[min(len(args), 2):]
	if len(args) > 1 {
		sub = strings.ToUpper(string(args[1]))
	}
	if sub == "GETKEYS" && len(names) > 0 && named(names[0]) != nil {
		return c.ownKeys(w, names)
	}
	if len(names) > maxAsked && (sub == "INFO" || sub == "DOCS") {
		return errs.Bad("COMMAND " + sub + " takes at most 1000 names")
	}

	theirs := c.askCommand(sub, args)
	n, items := theirs.Open()
	switch {
	case sub == "INFO" && len(names) > 0:
		w.Array(len(names))
		for _, name := range names {
			if item := items.Next(); named(name) != nil {
				c.writeInfo(w, named(name))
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
			c.writeInfo(w, command)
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
		w.Int(theirs.Int() + int64(len(own)))
	case sub == "LIST" && theirs.IsList():
		own = slices.DeleteFunc(own, func(command *commands.Command) bool { return !listed(command, names) })
		w.Array(n + len(own))
		w.Raw(resp.Raw(items))
		for _, command := range own {
			w.String(strings.ToLower(command.Name))
		}
	default:
		w.Raw(theirs)
	}
	return nil
}

// askCommand returns the upstream's part. Clients send COMMAND as they connect, so one that is down is not waited for.
func (c *client) askCommand(sub string, args [][]byte) resp.Raw {
	if down := c.server.up.Ready() != nil; down && c.view.facts != nil && (sub == "INFO" || sub == "COUNT") {
		return fromTable(c.view.facts.Commands, sub, args)
	} else if down {
		return resp.Error(errs.Unavailable(c.server.up.Trouble()).Error())
	}
	if c.view.embedded() { // The store answers every subcommand with its whole table.
		return fromTable(c.view.facts.Commands, sub, args)
	}
	if sub == "INFO" && len(args) == 2 { // Redis 6.2 reads this as a list of no names.
		args = args[:1]
	}
	ask := call.Call{Frame: resp.Command(args...), ReadOnly: true}
	c.server.up.Do(c.mode, &ask)
	return ask.Reply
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
	return catalog.Is(filter[1], "ACLCAT") && slices.Contains(ownCategories(command), "@"+strings.ToLower(string(filter[2])))
}

func (c *client) ownKeys(w *resp.Writer, args [][]byte) error {
	e := find(c.view.entries, args[0])
	if e.own == nil {
		return errs.Bad("The command has no key arguments")
	}
	var plan commands.Plan
	if err := c.planner.Plan(c.view.table, c.server.clock, e.own, args, &plan); err != nil {
		return err
	}
	w.Array(len(plan.Keys))
	for _, key := range plan.Keys {
		w.Bulk(key)
	}
	return nil
}

func writeSet(w *resp.Writer, words ...string) {
	w.Set(len(words))
	for _, word := range words {
		w.Status(word)
	}
}

// writeInfo has as many fields as the upstream's entries, since some clients size all by the first.
func (c *client) writeInfo(w *resp.Writer, command *commands.Command) {
	e, fields := c.view.entries[command.Name], 10
	if c.view.facts != nil {
		if n, infos := c.view.facts.Commands.Open(); n > 0 {
			fields, _ = infos.Next().Open()
		}
	}
	w.Array(max(fields, 6))
	w.String(strings.ToLower(command.Name))
	w.Int(int64(e.arity))
	if command.Writes {
		writeSet(w, "write")
	} else {
		writeSet(w, "readonly")
	}
	for range 3 { // The first key, the last and the step. An id is not a key.
		w.Bool(len(command.Args) > 0 && command.Args[0].Type == "key")
	}
	if fields > 6 {
		writeSet(w, e.categories...)
	}
	for range fields - 7 {
		w.Set(0)
	}
}

func writeDocs(w *resp.Writer, command *commands.Command) {
	w.String(strings.ToLower(command.Name))
	w.Map(3)
	w.String("summary")
	w.String(command.Summary)
	w.String("group")
	w.String(command.Group)
	w.String("arguments")
	writeArgs(w, command.Args)
}

func writeArgs(w *resp.Writer, args []commands.Arg) {
	w.Array(len(args))
	for _, arg := range args {
		var flags []string
		if arg.Optional {
			flags = append(flags, "optional")
		}
		if arg.Repeated {
			flags = append(flags, "multiple")
		}
		fields := []string{"name", arg.Name, "type", arg.Type}
		if arg.Token != "" {
			if fields = append(fields, "token", arg.Token); arg.Repeated {
				flags = append(flags, "multiple_token")
			}
		}
		w.Map(len(fields)/2 + 1 + min(len(arg.Args), 1))
		for _, field := range fields {
			w.String(field)
		}
		w.String("flags")
		if writeSet(w, flags...); len(arg.Args) > 0 {
			w.String("arguments")
			writeArgs(w, arg.Args)
		}
	}
}
