package endpoint

import (
	"cmp"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func TestURLsOfOtherClients(t *testing.T) {
	for url, want := range map[string]string{
		"valkey://h":                     "tcp [h:6379] 0",
		"VALKEY://h/2":                   "tcp [h:6379] 2",
		"tcp://h:7?database=3":           "tcp [h:7] 3",
		"valkeys://h":                    "tcp [h:6379] 0 tls",
		"tls://h:7":                      "tcp [h:7] 0 tls",
		"redis://h?ssl=True":             "tcp [h:6379] 0 tls",
		"redis://h?ssl=false&protocol=3": "tcp [h:6379] 0",
		"rediss://h/1?ssl_cert_reqs=CERT_REQUIRED":  "tcp [h:6379] 1 tls",
		"redis://h?family=0":                        "tcp [h:6379] 0",
		"redis://h/4?family=6":                      "tcp6 [h:6379] 4",
		"redis://a:1?addr=b:2&addr=[::1]:3":         "tcp [a:1 b:2 [::1]:3] 0",
		"/run/r.sock":                               "tcp [/run/r.sock] 0",
		"unix:/run/r.sock":                          "tcp [/run/r.sock] 0",
		"redis+socket:///run/r.sock?virtual_host=5": "tcp [/run/r.sock] 5",
		"valkey://u:p%40%2F%3F%25+$@h":              "tcp [h:6379] 0 u:p@/?%+$",
		"redis://u:@h":                              "tcp [h:6379] 0 u:",
		"redis://w%40rd@h":                          "tcp [h:6379] 0 w@rd: lone",
		"rediss://h?ssl=false":                      `"ssl" ... rediss://`,
		"rediss://h?ssl_cert_reqs=none":             `"ssl_cert_reqs" ... upstream.insecure_skip_verify`,
		"rediss://h?skip_verify=true":               `"skip_verify" ... upstream.insecure_skip_verify`,
		"rediss://h?ssl_ca_certs=ca.pem":            `"ssl_ca_certs" ... upstream.ca`,
		"rediss://h?ssl_keyfile=k.pem":              `"ssl_keyfile" ... upstream.key`,
		"rediss://h?servername=n":                   `"servername" ... upstream.server_name`,
		"redis://h?socket_timeout=5":                `"socket_timeout" ... upstream.timeout`,
		"redis://h?password=hush":                   `"password" ... upstream.password_file`,
		"redis://h?sentinelMasterId=m":              `"sentinelMasterId" ... upstream.sentinel`,
		"redis://h?family=5":                        `"family" ... 0, 4 or 6`,
		"redis://h?decode_responses=True":           `"decode_responses" ... remove it`,
		"redis://h?addr=b":                          "addr ... HOST:PORT",
		"redis://::1":                               "must look like",
		"redis://h?db=-1":                           "must look like",
		"redis://a:1,b:2":                           "upstream.seeds",
		"redis://u:1?hush@h":                        "percent-encoded",
		"redis+sentinel://:hush@h:26379/m":          "upstream.sentinel",
		"https://:hush@h":                           `"https" ... redis://`,
		"unix:///run/r.sock?tls=true":               "must look like",
		"hush:a://b@h":                              "must look like",
	} {
		where, err := parseURL(url)
		if err == nil {
			if got := describe(where); got != want {
				t.Errorf("%s gave %s, want %s", url, got, want)
			}
			continue
		}
		for part := range strings.SplitSeq(want, " ... ") {
			if !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "hush") {
				t.Errorf("%s gave %q, want %s", url, err, want)
			}
		}
	}
}

func describe(where *location) string {
	text := fmt.Sprint(where.network, " ", where.seeds, " ", where.db)
	if where.secure {
		text += " tls"
	}
	if where.username != "" {
		text += " " + where.username + ":" + where.password
	}
	if where.loneWord {
		text += " lone"
	}
	return text
}

func FuzzURL(f *testing.F) {
	for _, seed := range []string{
		"h", "valkeys://u:p%40@h:7/2", "redis://w@[::1]:1?addr=b:2&family=6&ssl=true", "/run/r.sock", "unix:///r.sock?db=5", "h:1?password=x", "a:1,b:2", "::",
	} {
		f.Add(seed, "p@/?#%$ :")
	}
	f.Fuzz(func(t *testing.T, text, password string) {
		if where, err := parseURL(text); err == nil {
			if again, err := parseURL(plainURL(*where)); err != nil || !reflect.DeepEqual(again, where) {
				t.Fatalf("%q is %+v, but written as %q it is %+v, %v", text, where, plainURL(*where), again, err)
			}
		}

		const secret = "hush"
		where, err := parseURL("redis://" + url.UserPassword("u", secret+password).String() + "@" + text)
		switch {
		case err != nil && strings.Contains(err.Error(), secret) && !strings.Contains(text, secret):
			t.Fatalf("the error shows the password: %v", err)
		case err == nil && !strings.Contains(text, "@") && where.password != secret+password:
			t.Fatalf("the password %q is read as %q", secret+password, where.password)
		}
	})
}

func plainURL(where location) string {
	options := url.Values{"db": {fmt.Sprint(where.db)}, "addr": where.seeds[1:], "family": {cmp.Or(where.network[len("tcp"):], "0")}}
	u := url.URL{Scheme: "redis", Host: where.seeds[0], User: url.UserPassword(where.username, where.password), RawQuery: options.Encode()}
	if where.loneWord {
		u.User = url.User(where.username)
	}
	switch {
	case IsSocket(u.Host):
		u.Scheme, u.Host, u.Path = "unix", "", u.Host
	case where.secure:
		u.Scheme = "rediss"
	}
	return u.String()
}
