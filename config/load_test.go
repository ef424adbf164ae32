package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

const (
	someUpstream = "upstream: {url: 'redis://127.0.0.1:6379'}\n"
	someHash     = "5e884898da28047151d0e56f8dc6292773603d0d6aabbdd62a11ef721d1542d8"
	someUser     = "users:\n  - name: game\n    password_sha256: " + someHash + "\n"
)

func load(t *testing.T, text string, source Source) (*Config, error) {
	t.Helper()
	source.File = filepath.Join(t.TempDir(), "atomgate.yaml")
	if err := os.WriteFile(source.File, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(source)
}

// mustLoad leaves out the source, so that two results can be compared.
func mustLoad(t *testing.T, text string, source Source) *Config {
	t.Helper()
	cfg, err := load(t, text, source)
	if err != nil {
		t.Fatalf("%v, for:\n%s", err, text)
	}
	cfg.Source = Source{}
	return cfg
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func expectSame(t *testing.T, what string, got, want *Config) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestExampleShowsTheDefaults(t *testing.T) {
	cfg := mustLoad(t, readText(t, "example.yaml"), Source{})
	expectEqual(t, "the spins limit", *cfg.Quotas["spins"].Limit, 5)
	expectEqual(t, "the api-minute window", cfg.Quotas["api-minute"].Window, Window{Duration: time.Minute})
	expectEqual(t, "the first board", cfg.Boards[0], Board{Match: "speedrun:*", Order: "asc", Ties: "shared", MaxSize: 10000})
	expectEqual(t, "the command's budget", cfg.Commands["WALLET.SPEND"].Budget, Duration(2*time.Millisecond))
	expectEqual(t, "the length of keys.allow", len(cfg.Keys.Allow), 0)
	cfg.Semaphores = nil
	cfg.Upstream.URL, cfg.Quotas, cfg.Boards, cfg.Commands, cfg.Keys.Allow = "", nil, nil, nil, nil
	expectSame(t, "example.yaml without its examples", cfg, defaults())
}

func TestWithoutAFile(t *testing.T) {
	cfg, err := Load(Source{})
	if err != nil {
		t.Fatal(err)
	}
	want := defaults()
	want.Upstream.URL = Embedded
	expectSame(t, "no file", cfg, want)
	if _, err := Load(Source{File: filepath.Join(t.TempDir(), "absent.yaml")}); err == nil || !strings.Contains(err.Error(), "absent.yaml") {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestFlagsBeatTheFile(t *testing.T) {
	const text = "listen: 127.0.0.1:1\nadmin: 127.0.0.1:2\nupstream:\n  timeout: 9s\n  sentinel: {master: main, addrs: '127.0.0.1:3'}\n"
	cfg := mustLoad(t, text, Source{})
	expectEqual(t, "the file's settings", cfg.Listen+" "+cfg.Admin+" "+cfg.Upstream.Sentinel.Addrs[0], "127.0.0.1:1 127.0.0.1:2 127.0.0.1:3")
	cfg = mustLoad(t, text, Source{Listen: "unix:gate.sock", Admin: "OFF", Upstream: "redis://127.0.0.1:4"})
	expectEqual(t, "the flags' settings", cfg.Listen+" "+cfg.Admin+" "+cfg.Upstream.URL, "unix:gate.sock off redis://127.0.0.1:4")
	expectEqual(t, "the sentinel master", cfg.Upstream.Sentinel.Master, "")
	expectEqual(t, "the timeout", cfg.Upstream.Timeout, Duration(9*time.Second))
}

func TestSavedAnotherWay(t *testing.T) {
	clean := readText(t, "example.yaml")
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := mustLoad(t, clean, Source{})
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           string(wide),
		"trailing spaces":  strings.ReplaceAll(clean, "\n", "  \n"),
		"no last newline":  strings.TrimSpace(clean),
		"document markers": "---\n" + clean + "---\n",
		"capitals":         strings.NewReplacer(": deny", ": Deny", ": off", ": OFF", ": asc", ": ASC", ": day", ": Day", ": log", ": Log").Replace(clean),
		"off as false":     strings.ReplaceAll(clean, ": off", ": false"),
		"other units":      strings.NewReplacer("24h", "1d", "64MiB", "64 MB", "10m ", "600s ", "max_clients: 10000", "max_clients: 10_000").Replace(clean),
		"other numbers":    strings.NewReplacer(": 128", ": 0128", "limit: 5", "limit: '5'").Replace(clean),
	} {
		expectSame(t, name, mustLoad(t, text, Source{}), want)
	}
}

func TestEmptySections(t *testing.T) {
	flag := Source{Upstream: Embedded}
	want := mustLoad(t, "", flag)
	for _, text := range []string{
		"# nothing\n", "---\n", "{}", "keys:\n  layout:\n  allow:\n", "upstream:\n  sentinel:\n", "policy: {}\n",
		"tls:\nupstream:\nquotas:\nboards:\nlocks:\nreceipts:\nkeys:\npolicy:\nbudget:\ncommands:\nusers:\nlimits:\n",
	} {
		expectSame(t, text, mustLoad(t, text, flag), want)
	}
}

func TestUserLists(t *testing.T) {
	read := func(lines string) User { return mustLoad(t, someUpstream+someUser+lines, Source{}).Users[0] }
	if user := read(""); user.Keys != nil || user.Commands != nil {
		t.Errorf("lists that are left out became %+v", user)
	}
	if user := read("    keys: []\n    commands: []\n"); user.Keys == nil || user.Commands == nil {
		t.Error("an empty list reads as one that is left out, which allows everything")
	}
	if user := read("    keys: 'a b,c'\n    commands: GET\n"); !slices.Equal(user.Keys, List{"a b,c"}) || !slices.Equal(user.Commands, List{"GET"}) {
		t.Errorf("single values became %+v", user)
	}
}

func TestFilesAreRelativeToTheConfig(t *testing.T) {
	cfg := &Config{Source: Source{File: "/etc/gate/a.yaml"}, TLS: TLS{Cert: "/tls/c", Key: "k"}, Commands: map[string]Command{"X": {Script: "lua/x.lua"}}}
	expectEqual(t, "Files", strings.Join(cfg.Files(), " "), "/etc/gate/a.yaml /etc/gate/k /etc/gate/lua/x.lua /tls/c")
}
