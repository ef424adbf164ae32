package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atomgate/atomgate/proxy/internal/keys"
	"github.com/atomgate/atomgate/proxy/internal/metrics"
)

// A hold needs attention once so many wait for it, or any have for so long.
const (
	longQueue = 3
	longWait  = 10 * time.Second
)

// mostOfAKind bounds the lines about holds, quotas and scripts, whose panels have the rest.
const mostOfAKind = 4

// alert is one line at the top of the page.
type alert struct {
	// Headline is set if calls are failing now.
	Headline string
	// Type is a command that tells more, and Panel the id of the part of the page that does.
	Text, Type, Panel string
	// Quiet is the time since the event. It is 0 for a state.
	Quiet time.Duration
}

// raise is the one way to the top of the page, so every line there clears.
func (v *view) raise(a alert) {
	if a.Quiet < recent {
		v.Alerts = append(v.Alerts, a)
	}
}

func (v *view) judge() {
	v.judgeRedis()
	v.judgeReplies()
	v.judgeHolds()
	v.judgeQuotas()
	v.judgeConfigs()
	v.judgeScripts()
	v.judgeFindings()
	v.Alerts = first(v.Alerts, func(a alert) bool { return a.Headline != "" })
}

// verdict is what the heading and the tab say. Tone is a class of the style sheet.
type verdict struct{ Tone, Heading, Tab string }

// Verdict goes by the gravest alert.
func (v *view) Verdict() verdict {
	switch {
	case len(v.Alerts) == 0:
		return verdict{"good", "Ready: nothing needs attention", "ready"}
	case v.Alerts[0].Headline == "":
		return verdict{"warn", "Ready, with " + count(uint64(len(v.Alerts)), "thing") + " to look at", "ready"}
	}
	headline := v.Alerts[0].Headline
	return verdict{"bad", headline, strings.ToLower(headline[:1]) + headline[1:]}
}

func (v *view) judgeHolds() {
	stuck := func(h holdRow) bool {
		return h.Waiting >= longQueue || (h.Waiting > 0 && v.Now.Sub(h.Since) >= longWait)
	}
	for _, h := range head(only(v.Holds.All, stuck), mostOfAKind) {
		text := fmt.Sprintf("The %s %s has %s here, with a queue for %s.", h.Of, shown(h.Name), count(uint64(h.Waiting), "waiter"), span(v.Now.Sub(h.Since)))
		v.raise(alert{Text: text + h.heldBy(), Panel: "holds"})
	}
	if n := v.history.Last(recent).Sum(metrics.Lost); n > 0 {
		text := count(n, "call") + " found a hold already lost: a job may have outlived its ttl."
		v.raise(alert{Text: text, Quiet: v.history.Quiet(metrics.Lost, "")})
	}
}

func (v *view) judgeQuotas() {
	denies := func(q quotaRow) bool { return many(q.Recent.Denied, q.Recent.Decided()) }
	for _, q := range head(only(v.Quotas.All, denies), mostOfAKind) {
		text := fmt.Sprintf("The quota %s denied %s of %s", q.Name, grouped(q.Recent.Denied), count(q.Recent.Decided(), "take"))
		if at := slices.IndexFunc(v.Denied.All, func(k keys.Key) bool { return k.Of == q.Name }); at >= 0 {
			text += ", most of all to " + taker(v.Denied.All[at])
		}
		v.raise(alert{Text: text + ".", Panel: "quotas", Quiet: v.history.Quiet(metrics.Denied, q.Name)})
	}
	var unchecked []string
	quiet := recent
	for _, q := range v.Quotas.All {
		if q.Recent.Unchecked > 0 {
			unchecked = append(unchecked, q.Name)
			quiet = min(quiet, v.history.Quiet(metrics.Unchecked, q.Name))
		}
	}
	v.raise(alert{Text: "Takes of " + some(unchecked) + " were answered by on_unavailable, without Redis.", Panel: "quotas", Quiet: quiet})
}

func taker(denied keys.Key) string {
	if denied.Per == "" {
		return shown(denied.Name)
	}
	return "the " + denied.Per + " " + shown(denied.Member) + " of " + shown(denied.Name)
}

func (v *view) judgeConfigs() {
	if v.ConfigRefused != nil {
		v.raise(alert{Text: "The config was not reloaded, and the previous one stays in force: " + v.ConfigRefused.Error()})
	}
	if addrs := v.Redis.addrs(masterRow.Evicts); addrs != nil {
		text := some(addrs) + " may evict locks, quotas and receipts when it is full. Set its maxmemory-policy to noeviction."
		v.raise(alert{Text: text, Panel: "upstream"})
	}
	if !v.Fleet.Known() {
		return
	}
	// Half of a large fleet differs during a rolling change, all in the same way.
	var ways []string
	names := map[string][]string{}
	for _, m := range v.Fleet.Members.All {
		for _, way := range m.Differs {
			if names[way] == nil {
				ways = append(ways, way)
			}
			names[way] = append(names[way], m.Name())
		}
	}
	for _, way := range ways {
		who := "The sidecar "
		if len(names[way]) > 1 {
			who = "Each of the sidecars "
		}
		v.raise(alert{Text: who + some(names[way]) + " " + way + ".", Panel: "fleet", Quiet: v.Now.Sub(v.Fleet.At)})
	}
}

func (v *view) judgeScripts() {
	for _, s := range head(v.Scripts.All, mostOfAKind) {
		switch {
		case s.Latest == nil:
		case quarantined(s):
			v.raise(alert{Text: fmt.Sprintf("The script %s is quarantined, after overruns by %s.", s.Name, s.Latest.Label), Panel: "scripts"})
		default:
			text := fmt.Sprintf("The script %s overran its budget, sent by %s.", s.Name, s.Latest.Label)
			v.raise(alert{Text: text, Panel: "scripts", Quiet: v.Now.Sub(s.Latest.At)})
		}
	}
}

func (v *view) judgeFindings() {
	for _, group := range v.Findings.Groups {
		var n uint64
		quiet := recent
		for _, row := range group.All {
			if row.Pressing {
				n++
				quiet = min(quiet, row.Quiet)
			}
		}
		v.raise(alert{Text: count(n, "kind") + " of use " + group.alert + ".", Panel: group.ID, Quiet: quiet})
	}
}
