package upstream

import "testing"

func TestCausesWithoutAddresses(t *testing.T) {
	var u Upstream
	u.DropIn.Store(true)
	for cause, want := range map[string]string{
		"no reply came from Redis at 10.0.0.1:7001 (upstream.timeout passed)": "no reply came from Redis (upstream.timeout passed)",
		"Redis at [fd00::1]:7001 cannot be reached (connection refused)":      "Redis cannot be reached (connection refused)",
		"Redis at /run/redis.sock does not answer":                            "Redis does not answer",
		"Redis answered 'MOVED 3999 shard-2.internal:7002'":                   "Redis answered 'MOVED 3999 another node'",
		"Redis answered 'ASK 3999 fd00::2:7002'":                              "Redis answered 'ASK 3999 another node'",
		"(lookup shard-2.internal on 10.0.0.53:53: no such host)":             "(its name was not resolved: no such host)",
		"(tls: x509: certificate is valid for a.internal, not b.internal)":    "(tls: its certificate is for another name)",
		"(Redis is at its maxclients)":                                        "(Redis is at its maxclients)",
		"(atomgate needs Redis 6.2 or later)":                                 "(atomgate needs Redis 6.2 or later)",
	} {
		if got := u.forClients(cause); got != want {
			t.Errorf("%q became %q, want %q", cause, got, want)
		}
	}
}
