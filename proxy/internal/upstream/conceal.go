package upstream

import "regexp"

// The causes of failures come from Redis, the resolver, TLS and go-redis too, so addresses are found by their shape.
var addressShapes = []struct {
	pattern *regexp.Regexp
	instead string
}{
	{regexp.MustCompile(`lookup \S+( on \S+)?:`), "its name was not resolved:"},
	{regexp.MustCompile(`x509: (certificate is (not )?valid for|cannot validate certificate for) [^()]*`), "its certificate is for another name"},
	{regexp.MustCompile(` at (\S*:\d+|/\S+)`), ""},
	{regexp.MustCompile(`[\w.%?\[\]:-]*:\d+\b|\b\d+(\.\d+){3}\b`), "another node"},
}

// forClients words a cause as clients may see it, which under drop_in is without the addresses of nodes. The log keeps them.
func (u *Upstream) forClients(cause string) string {
	if !u.DropIn.Load() {
		return cause
	}
	for _, shape := range addressShapes {
		cause = shape.pattern.ReplaceAllString(cause, shape.instead)
	}
	return cause
}
