package local

import (
	"strings"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/resp"
)

func writeSet(w *resp.Writer, words ...string) {
	w.Set(len(words))
	for _, word := range words {
		w.Status(word)
	}
}

// writeInfo has as many fields as the upstream's entries, since some clients size all by the first.
func writeInfo(c *Client, command *commands.Command) {
	w := &c.Out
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
	for range 3 { // The first key, the last and the step. An id is not a key.
		w.Bool(len(command.Args) > 0 && command.Args[0].Type == "key")
	}
	if fields > 6 {
		writeSet(w, e.Categories...)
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
