package upstream

import (
	"regexp"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/upstream/endpoint"
	"github.com/atomgate/atomgate/proxy/internal/upstream/master"
	"github.com/atomgate/atomgate/proxy/internal/upstream/topology"
)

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

// Unavailable words, for clients, why no link could be had to a master, which may be nil.
func (u *Upstream) Unavailable(m *master.Master, cause error) error {
	j := job{master: m, state: notRun, cause: cause}
	return errs.Unavailable(u.forClients(j.why()))
}

// why says what happened to a job's last try.
func (j *job) why() string {
	if j.state == turnedAway {
		return "Redis answered " + errs.Quote(j.call.Reply.Text()) + topology.RedirectAdvice(j.call.Reply)
	}
	where := "Redis"
	if j.master != nil {
		where += " at " + j.master.Addr
	}
	switch {
	case j.state == lost:
		return "no reply came from " + where + " (" + endpoint.Plain(j.cause) + ")"
	case j.master != nil && j.master.Usable() == nil && !endpoint.IsTimeout(j.cause):
		return "no connection could be opened to " + where + " (" + endpoint.Plain(j.cause) + ")"
	case endpoint.IsTimeout(j.cause):
		return where + " does not answer (" + endpoint.Plain(j.cause) + ")"
	}
	return where + " cannot be reached (" + endpoint.Plain(j.cause) + ")"
}
