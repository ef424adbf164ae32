package local

import (
	"regexp"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/internal/glob"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

// Redactions take the addresses of real nodes out of the replies that have them, by the command's first word.
func Redactions() map[string]registry.Redaction {
	return map[string]registry.Redaction{"ROLE": redactRole, "CONFIG": redactConfig, "ACL": redactACL}
}

var (
	addressSettings = strings.Fields(`bind *-bind bind-source-addr port *-port unixsocket replicaof slaveof *-announce-*`)
	clientAddress   = regexp.MustCompile(`\b(l?addr)=\S+`)
)

func redactRole(w *resp.Writer, _ [][]byte, reply resp.Raw) {
	_, fields := reply.Open()
	fields.Next()
	w.Array(3)
	w.String("master")
	w.Int(fields.Next().Int())
	w.Array(0)
}

func redactConfig(w *resp.Writer, args [][]byte, reply resp.Raw) {
	if !catalog.Is(args[1], "GET") {
		w.Raw(reply)
		return
	}
	var kept []resp.Raw
	for setting := range slices.Chunk(reply.List(), 2) {
		if !glob.MatchAny(addressSettings, []byte(strings.ToLower(string(setting[0].Text())))) {
			kept = append(kept, setting...)
		}
	}
	w.Map(len(kept) / 2)
	for _, item := range kept {
		w.Raw(item)
	}
}

// redactACL is for ACL LOG, whose entries describe a connection to the node.
func redactACL(w *resp.Writer, args [][]byte, reply resp.Raw) {
	if !catalog.Is(args[1], "LOG") {
		w.Raw(reply)
		return
	}
	entries := reply.List()
	w.Array(len(entries))
	for _, entry := range entries {
		fields := entry.List()
		w.Map(len(fields) / 2)
		for i, field := range fields {
			if i%2 == 1 && string(fields[i-1].Text()) == "client-info" {
				w.Bulk(clientAddress.ReplaceAll(field.Text(), []byte("$1=?:0")))
			} else {
				w.Raw(field)
			}
		}
	}
}
