package commands_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// patient keeps a loaded machine from causing timeouts, and lets tests plant keys as old code would.
const patient = "upstream: {timeout: 20s}\npolicy: {managed_key: off}\n"

// passwordHash is that of "secret".
var passwordHash = fmt.Sprintf("%x", sha256.Sum256([]byte("secret")))

// stores start an upstream and return its URL.
var stores = map[string]func(*testing.T) string{
	"embedded": func(*testing.T) string { return config.Embedded },
	"server":   func(t *testing.T) string { return testredis.Server(t).URL() },
	"cluster":  func(t *testing.T) string { return testredis.Cluster(t, launch.ClusterOptions{}).URL() },
}

// onRealStores runs test on one server and on a cluster.
func onRealStores(t *testing.T, test func(t *testing.T, url string)) {
	t.Parallel()
	aloneOnRealStores(t, test)
}

// aloneOnRealStores is for a test with a crowd, whose hundreds of goroutines would leave other tests no turn.
func aloneOnRealStores(t *testing.T, test func(t *testing.T, url string)) {
	for _, name := range []string{"server", "cluster"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, stores[name](t))
		})
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testredis.Must(t, err)
	return string(text)
}

func startGate(t *testing.T, url, yaml string) *testgate.Gate {
	t.Helper()
	return testgate.Start(t, testgate.Options{Upstream: url, YAML: patient + yaml})
}

// startDeclared starts a sidecar with the quotas, boards and commands of testdata/declared.yaml.
func startDeclared(t *testing.T, url string) *testgate.Gate {
	t.Helper()
	paths, err := filepath.Glob("testdata/*.lua")
	testredis.Must(t, err)
	files := map[string]string{}
	for _, path := range append(paths, "../../config/wallet_spend.lua", "../../config/game_spin.lua") {
		files[filepath.Base(path)] = readFile(t, path)
	}
	return testgate.Start(t, testgate.Options{Upstream: url, YAML: patient + readFile(t, "testdata/declared.yaml"), Files: files})
}

func loadConfig(t *testing.T, yaml, lua string) (*config.Config, error) {
	t.Helper()
	dir := t.TempDir()
	testredis.Must(t, os.WriteFile(filepath.Join(dir, "mine.lua"), []byte(lua), 0o600))
	testredis.Must(t, os.WriteFile(filepath.Join(dir, "atomgate.yaml"), []byte(yaml), 0o600))
	return config.Load(config.Source{File: filepath.Join(dir, "atomgate.yaml"), Upstream: config.Embedded})
}

var ids atomic.Int64

// freshID returns an id that no other test uses.
func freshID() string { return "u" + strconv.FormatInt(ids.Add(1), 10) + "x" }

// play runs a transcript, in which $ is an id of this run's own.
func play(t *testing.T, do func(args ...string) testredis.Reply, transcript string) {
	t.Helper()
	testredis.Play(t, do, strings.ReplaceAll(transcript, "$", freshID()))
}

func words(line string) []string { return strings.Fields(line) }

func allKeys(c *testredis.Client, match string) (keys []string) {
	for cursor := "0"; ; {
		page := c.Do("SCAN", cursor, "MATCH", match, "COUNT", "1000")
		keys = append(keys, page.Elems[1].Strings()...)
		if cursor = page.Elems[0].Text; cursor == "0" {
			return keys
		}
	}
}
