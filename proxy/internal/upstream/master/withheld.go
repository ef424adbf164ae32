package master

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/atomgate/atomgate/internal/resp"
)

// What a sidecar cannot serve, for each thing that a server may withhold.
const (
	withoutScripts = "Redis withholds EVAL or EVALSHA, so nearly all of atomgate's own commands fail; ordinary ones are served"
	withoutTime    = "Redis withholds TIME, so the commands whose script reads its clock fail, such as LOCK.ACQUIRE"
	withoutRESP3   = "Redis withholds RESP3, so clients' HELLO 3 is refused too"
)

// IsWithheld reports the error of a command that the server lacks, or does not allow the user.
func IsWithheld(reply resp.Raw) bool {
	if string(reply.Word()) == "NOPERM" {
		return bytes.Contains(reply, []byte("to run"))
	}
	return reply.IsError() && bytes.Contains(reply, []byte("unknown command"))
}

// Shortfalls words what cannot be served, for lack of a command on this server.
func (t *Traits) Shortfalls() (all []string) {
	if t.scriptsRefused.Load() {
		all = append(all, withoutScripts)
	}
	if t.TimeRefused.Load() {
		all = append(all, withoutTime)
	}
	if t.RESP3Refused.Load() {
		all = append(all, withoutRESP3)
	}
	return all
}

// note records whether something is withheld, and logs when that begins.
func (p *prober) note(trait *atomic.Bool, withheld bool, shortfall string, reply resp.Raw) {
	if before := trait.Swap(withheld); withheld && !before {
		p.common.Log.Warn(shortfall, "node", p.Addr, "cause", string(reply.Text()))
	}
}

// findWithheld asks on a new link, and again for as long as something is withheld.
func (p *prober) findWithheld(isNew bool) (err error) {
	if isNew || p.scriptsRefused.Load() {
		err = p.tryScripts()
	}
	if err == nil && (isNew || p.RESP3Refused.Load()) {
		err = p.tryRESP3()
	}
	return err
}

// tryRESP3 leaves the link in RESP2.
func (p *prober) tryRESP3() error {
	reply, err := p.link.Ask(slices.Concat(resp.Command("HELLO", "3"), resp.Command("HELLO", "2")))
	if err != nil {
		return err
	}
	refused := string(reply.Word()) == "NOPROTO" || bytes.Contains(reply, []byte("unsupported protocol"))
	p.note(&p.RESP3Refused, refused, withoutRESP3, reply)
	_, err = p.link.Read()
	return err
}

// tryScripts asks in a way that a pause of writes does not hold up.
func (p *prober) tryScripts() error {
	question := resp.Command("EVAL", mayRun, "0", "EVALSHA", "sha", "0")
	if isBefore(p.version(), flagsMajor, 0) {
		question = resp.Command("EVAL") // Without arguments it is refused before the user's rights are checked.
	}
	reply, err := p.link.Ask(question)
	if err != nil {
		return err
	}
	refused := IsWithheld(reply) || reply.IsNil() || bytes.Contains(reply, []byte("Invalid command passed"))
	p.note(&p.scriptsRefused, refused, withoutScripts, reply)
	return nil
}
