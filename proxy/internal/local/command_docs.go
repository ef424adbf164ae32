package local

import (
	"strings"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/session"
)

// The places of some fields in an entry of COMMAND.
const (
	categoriesField = 6 + iota
	tipsField
	keySpecsField
)

func writeSet(w *resp.Writer, words ...string) {
	w.Set(len(words))
	for _, word := range words {
		w.Status(word)
	}
}

// writeInfo has as many fields as the upstream's entries, since some clients size all by the first.
func writeInfo(c *session.Session, command *commands.Command) {
	w := &c.Out.Writer
	e := c.Snapshot.Commands.Named([]byte(command.Name))
	fields := 10
	if n, infos := factsOf(c).Commands.Open(); n > 0 {
		fields, _ = infos.Next().Open()
	}
	w.Array(max(fields, 6))
	w.String(strings.ToLower(command.Name))
	w.Int(int64(e.Arity))
	if command.Writes {
		writeSet(w, "write")
	} else {
		writeSet(w, "readonly")
	}
	// An id is not a key. But cluster clients refuse a command that has no key, so they are given the id, as Redis gives them a shard channel.
	takesKey := len(command.Args) > 0 && command.Args[0].Type == "key"
	var place int64
	if takesKey || isCluster(c) {
		place = int64(command.RoutingArg())
	}
	w.Int(place) // The first key, the last and the step.
	w.Int(place)
	w.Bool(place > 0)
	for field := categoriesField; field < fields; field++ {
		switch {
		case field == categoriesField:
			writeSet(w, e.Categories...)
		case field == tipsField && isCluster(c): // No write invalidates an id, so a cache would keep the reply for good.
			writeSet(w, "nondeterministic_output")
		case field == keySpecsField && isCluster(c) && place > 0:
			writeKeySpec(w, place, takesKey)
		default:
			w.Set(0)
		}
	}
}

func writeKeySpec(w *resp.Writer, place int64, isKey bool) {
	w.Set(1)
	w.Map(3)
	w.String("flags")
	if isKey {
		writeSet(w, "RW", "access", "update")
	} else {
		writeSet(w, "not_key")
	}
	w.String("begin_search")
	w.Map(2)
	writeText(w, "type", "index")
	w.String("spec")
	w.Map(1)
	writeInt(w, "index", place)
	w.String("find_keys")
	w.Map(2)
	writeText(w, "type", "range")
	w.String("spec")
	w.Map(3)
	writeInt(w, "lastkey", 0)
	writeInt(w, "keystep", 1)
	writeInt(w, "limit", 0)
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
			fields = append(fields, "token", arg.Token)
			if arg.Repeated {
				flags = append(flags, "multiple_token")
			}
		}
		w.Map(len(fields)/2 + 1 + min(len(arg.Args), 1))
		for _, field := range fields {
			w.String(field)
		}
		w.String("flags")
		writeSet(w, flags...)
		if len(arg.Args) > 0 {
			w.String("arguments")
			writeArgs(w, arg.Args)
		}
	}
}
