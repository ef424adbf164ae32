package config

import (
	"strings"
	"testing"
)

func expectRefused(t *testing.T, text string, source Source, want string) {
	t.Helper()
	_, err := load(t, text, source)
	if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "atomgate.yaml: ") {
		t.Errorf("got %v, want the file's name and %q, for:\n%s", err, want, text)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"locks: {}\n\npolcy: {}":            `line 3: unknown key "polcy"`,
		"policy:\n  cross-slot: deny":       `line 2: unknown key "cross-slot"`,
		"Policy: {}":                        `line 1: unknown key "Policy"`,
		"source: {audit: true}":             `unknown key "source"`,
		"locks: {}\nlocks: {}":              `line 2: mapping key "locks" already defined`,
		"locks: {}\n---\npolicy: {}":        "second '---'",
		"policy:\n\tdangerous: off":         "indent with spaces",
		"policy: deny":                      "line 1: expected keys with values",
		"boards: {match: a}":                "line 1: expected a list",
		"status_page: maybe":                "line 1: expected true or false",
		"listen: [a]":                       "line 1: expected a single value",
		"locks: {max_ttl: [1s]}":            "line 1: expected a single value",
		"keys: {layout: {lock: {<id>}}}":    "in quotes",
		"keys:\n  allow: {a}":               "line 2: expected a list",
		"keys:\n  allow: a:*, b:*":          "line 2: write several values as a list",
		"keys:\n  allow:\n    - “cache:*”":  "line 3: keys.allow[0] starts with a curly quote",
		"keys: {allow: [a,\u00a0b]}":        "keys.allow[1] starts with a curly quote or a no-break space",
		"locks:\n  replicas:\u00a01":        "line 2 has a no-break space",
		"listen: 6380":                      "listen must be HOST:PORT",
		"listen: 'unix:'":                   "listen must be HOST:PORT",
		"admin: 127.0.0.1:99999":            "admin must be HOST:PORT",
		"tls: {cert: a}":                    "tls needs both cert and key",
		"tls: {client_ca: a}":               "tls needs both cert and key",
		"upstream: {key: a}":                "upstream needs both cert and key",
		"upstream: {timeout: 30}":           `line 1: "30" needs a unit: 30s or 30ms?`,
		"receipts: {ttl: 0s}":               "must be longer than zero",
		"locks: {replicas: -1}":             "locks.replicas must be from 0 to 100",
		"locks: {replicas: 1.5}":            "must be a whole number",
		"policy: {dangerous: on}":           "must be off, warn or deny",
		"policy: {read_modify_write: deny}": "off or warn but not deny",
		"budget: {action: kill}":            "budget.action must be log or quarantine",
		"budget: {log_len: 10001}":          "budget.log_len must be from 0 to 10000",
		"budget: {strikes: 0}":              "budget.strikes must be from 1",
		"limits: {max_clients: 0}":          "limits.max_clients must be from 1",
		"limits: {max_request: 64}":         "limits.max_request must be from 1KiB",
		"limits: {max_request: 1GiB}":       "to 512MiB",
		"limits: {max_request: big}":        "must be a size",
		"limits: {max_client_output: 256}":  "limits.max_client_output must be at least",

		"quotas: {a b: {limit: 1, window: 1s}}":                                                  "quotas.a b must be named with",
		"quotas: {a: {limit: 1, window: day, algorithm: bucket}}":                                "quotas.a.window must be a duration",
		"quotas: {a: {limit: 1, window: 1s, algorithm: leaky}}":                                  "must be fixed or sliding or bucket",
		"quotas: {a: {limit: 1, window: 1s, timezone: caller}}":                                  "has no effect without a calendar unit",
		"quotas: {a: {limit: 1, window: 1s, plans: {pro: -1}}}":                                  "quotas.a.plans.pro must be from 0",
		"quotas: {a: {limit: 1, window: 1s, plans: {pro: }}}":                                    "quotas.a.plans.pro has no value",
		"quotas: {a: {algorithm: balance, limit: 5}}":                                            "quotas.a.limit cannot go with a balance",
		"quotas: {a: {algorithm: balance, window: month}}":                                       "quotas.a.window cannot go with a balance",
		"quotas: {a: {algorithm: balance, plans: {pro: 5}}}":                                     "quotas.a.plans cannot go with a balance",
		"quotas: {a: {algorithm: balance, adjustable: true}}":                                    "quotas.a.adjustable cannot go with a balance",
		"quotas: {a: {algorithm: balance, block: 1m}}":                                           "quotas.a.block cannot go with a balance",
		"quotas: {a: {limit: 1, window: 30d, anchor: caller}}":                                   "quotas.a.anchor needs the window month or year",
		"quotas: {a: {limit: 1, window: month, anchor: 2026-03-17}}":                             "quotas.a.anchor must be caller",
		"quotas: {a: {limit: 1, window: 1s, per: 'ip, user'}}":                                   "quotas.a.per must be one word",
		"quotas: {a: {all: [b], block: 1m}, b: {limit: 1, window: 1s}}":                          "is a group, so it takes only",
		"quotas: {a: {limit: 1, window: 1s, cache_denials: true}}":                               "such as",
		"quotas: {a: {limit: 1, window: 1s, cache_denials: 0s}}":                                 "must be longer than zero",
		"quotas: {a: {all: [b]}}":                                                                `lists "b", which is not a declared quota`,
		"quotas: {a: {all: [b], on_unavailable: deny}, b: {limit: 1, window: 1s, mode: shadow}}": "shadows never deny",
		"boards: [{match: a, period: day, grace: 3d}]":                                           "must end while its period is still kept",
		"semaphores: [{match: a}]":                                                               "semaphores[0] needs a max",
		"policy: {exempt: [{reason: why}]}":                                                      "would exempt everything",
		"policy: {exempt: [{rule: cross-slot}]}":                                                 `names "cross-slot", which is not a rule`,
		"policy: {exempt: [{rule: dangerous, keys: []}]}":                                        "has an empty list",
		"policy: {exempt: [{commands: [CONFIG GET]}]}":                                           "not one name, glob or COMMAND|SUBCOMMAND",
		"policy: {big_value: deny}":                                                              "off or warn but not deny",
		"fleet: {name: my shop}":                                                                 "fleet.name must be named with",
		"users: [{policy: {audit: warn}}]":                                                       `users[0].policy names "audit", which is not a rule`,
		"users: [{max_rate: 0}]":                                                                 "users[0].max_rate must be from 1",
		"policy: {exempt: [{commands: [multi]}]}":                                                "name the commands inside the transaction",
		"quotas: {a: {all: [a]}}":                                                                "groups do not nest",
		"quotas: {a: {all: []}}":                                                                 "must list 1 to 16 quotas",
		"quotas: {a: {all: [b, b]}, b: {limit: 1, window: 1s}}":                                  `lists "b" twice`,
		"quotas: {a: {all: [b], limit: 1}, b: {limit: 1, window: 1s}}":                           "is a group, so it takes only",
		"quotas: {a: {window: 1s}}":                                                              "quotas.a needs a limit",
		"quotas: {a: {limit: 1}}":                                                                "quotas.a needs a window",
		"quotas: {a: {limit: 9007199254740992, window: 1s}}":                                     "quotas.a.limit must be from 0",
		"quotas: {a: {limit: 1, window: daily}}":                                                 "minute, hour, day, week, month or year",
		"quotas: {a: {limit: 1, window: day, timezone: Mars/Olympus}}":                           `quotas.a.timezone "Mars/Olympus"`,
		"quotas: {a: {limit: 1, window: 24h, timezone: UTC}}":                                    "quotas.a.timezone has no effect",
		"boards: [{order: asc}]":                                                                 "boards[0] needs a match",
		"boards: [{match: a, order: up}]":                                                        "boards[0].order must be desc or asc",
		"boards: [{match: a, ties: dense}]":                                                      "boards[0].ties must be",
		"boards: [{match: a, period: hour}]":                                                     "boards[0].period must be",
		"boards: [{match: a, max_size: -1}]":                                                     "boards[0].max_size must be from 0",
		"boards: [{match: a, keep: 1}]":                                                          "boards[0].keep has no effect",
		"boards: [{match: a, timezone: UTC}]":                                                    "boards[0].timezone has no effect",
		"boards: [{match: a, period: day, keep: 1001}]":                                          "boards[0].keep must be from 0 to 1000",
		"users: [{name: a b}]":                                                                   "users[0] needs a name without spaces",
		"users: [{name: a}]":                                                                     "users[0] needs a password_sha256",
		"users: [{name: a}, {name: a}]":                                                          `users[1] repeats the name "a"`,
		someUser + "    commands: [@read]":                                                       "in quotes",

		"users: [{name: a, password_sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855}]": "empty password",
	} {
		expectRefused(t, text, Source{Upstream: "redis://127.0.0.1:6379"}, want)
	}
}

func TestUpstreamMustBeNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "upstream.url is missing",
		"upstream: {url: a, seeds: [b]}": "upstream.seeds must be HOST:PORT",
		"upstream: {url: embedded, seeds: ['b:1']}":                        "upstream.seeds cannot go with",
		"upstream: {url: a, server_name: 'b:1'}":                           "upstream.server_name must be one host name",
		"upstream: {url: a, ca: b, insecure_skip_verify: true}":            "upstream.ca has no effect",
		"upstream: {url: a, sentinel: {username: b}}":                      "is for the sentinels",
		"upstream: {sentinel: {master: a}}":                                "needs both master and addrs",
		"upstream: {sentinel: {addrs: 'a:1'}}":                             "needs both master and addrs",
		"upstream: {sentinel: {master: a, addrs: [b]}}":                    "upstream.sentinel.addrs must be HOST:PORT",
		"upstream: {url: Embedded, sentinel: {master: a, addrs: ['b:1']}}": "cannot go with url: embedded",
	} {
		expectRefused(t, text, Source{}, want)
	}
}

// Each of these would otherwise read as left out, which is the laxest setting.
func TestBlankSettingsDoNotFailOpen(t *testing.T) {
	for text, key := range map[string]string{
		someUser + "    keys:\n":                               "line 4: users[0].keys",
		someUser + "    keys: # 'a:*'\n":                       "users[0].keys",
		someUser + "    keys: null\n":                          "users[0].keys",
		someUser + "    commands:\n    #  - GET\n":             "users[0].commands",
		"locks: &none\n" + someUser + "    keys: *none\n":      "users[0].keys",
		someUser + "    <<: {keys: }\n":                        "keys",
		"users:\n  -\n":                                        "users[0]",
		"keys:\n  allow:\n    -\n":                             "keys.allow[0]",
		"keys: {allow: ''}":                                    "keys.allow",
		"tls: {cert: a, key: b, client_ca: }":                  "tls.client_ca",
		"tls: {cert: '', key: ''}":                             "tls.cert",
		"policy:\n  raw_script:\n":                             "line 2: policy.raw_script",
		"commands: {X: {args: [{name: n, type: int, min: }]}}": "commands.X.args[0].min",
	} {
		expectRefused(t, text, Source{Upstream: Embedded}, key+" has no value")
	}
}

func TestAllProblemsAreShownAtOnce(t *testing.T) {
	expectRefused(t, "budget: {log_len: -1, strikes: 0}", Source{Upstream: Embedded}, "not -1\nbudget.strikes")
}

func TestListenerGuards(t *testing.T) {
	for _, addr := range []string{"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "LocalHost:1", "unix:gate.sock"} {
		expectEqual(t, "listen", mustLoad(t, "", Source{Listen: addr, Upstream: Embedded}).Listen, addr)
	}
	for _, addr := range []string{":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.example:1"} {
		expectRefused(t, someUser, Source{Listen: addr, Upstream: Embedded, AllowAnonymous: true}, "the embedded store is private")
		for _, users := range []string{"", "users:\n", "users: []\n"} {
			expectRefused(t, someUpstream+users, Source{Listen: addr}, "needs users, or --allow-anonymous")
		}
		mustLoad(t, someUpstream+someUser, Source{Listen: addr})
		mustLoad(t, someUpstream, Source{Listen: addr, AllowAnonymous: true})
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	for _, text := range []string{
		"upstream: redis://:s3cr3t@h:1",
		"upstream: s3cr3t",
		"upstream: {url:redis://:s3cr3t@h:1}",
		"upstream: {url: redis://:a,s3cr3t@h}",
		"upstream: {url: ['redis://:s3cr3t@h:1']}",
		"upstream: {password: s3cr3t}",
		"upstream: {sentinel: {master: a, addrs: ['redis://:s3cr3t@h:1']}}",
		"listen: redis://:s3cr3t@h:1",
		"users: [{name: a, password: s3cr3t}]",
		"users: [{name: a, password:s3cr3t}]",
		"users: [{name: a, password_sha256: s3cr3t}]",
		"users: [{name: a, password_sha256: [{s3cr3t}]}]",
		"users: ['a:s3cr3t']",
		"users: s3cr3t",
	} {
		if _, err := load(t, text, Source{}); err == nil || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
