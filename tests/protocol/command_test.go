package protocol

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func TestCommandIncludesTheOwnCommands(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, gate *testgate.Gate) {
		inBothProtocols(t, gate, func(t *testing.T, c *testredis.Client, _ string) {
			all, names := c.Do("COMMAND").Elems, map[string]bool{}
			for _, info := range all {
				if name := info.Elems[0].Text; names[name] || len(info.Elems) != len(all[0].Elems) {
					t.Errorf("repeated, or of another length than the first: %v", info)
				}
				names[info.Elems[0].Text] = true
			}
			if count := c.Int("COMMAND", "COUNT"); int(count) != len(all) || !names["get"] || !names["tryspin"] || !names["gate.report"] {
				t.Errorf("COMMAND COUNT is %d, and COMMAND lists %d: %v", count, len(all), names)
			}
			c.Play(`
				COMMAND INFO GET nosuch board.add => [["get" 2 ...] nil ["board.add" -4 ...]]
				COMMAND GETKEYS LOCK.INFO job => ["{job}:lock"...]
				COMMAND NOSUCH => -ERR ...`)
			docs := c.Do("COMMAND", "DOCS").Field("board.add")
			if docs.Field("summary").Text == "" || docs.Field("arguments").Elems[0].Field("name").Text != "board" {
				t.Errorf("the docs of BOARD.ADD are %v", docs)
			}
		})
	})
}

func TestRedisCLIShowsHints(t *testing.T) {
	t.Parallel()
	cli, script := testredis.Need(t, "redis-cli"), testredis.Need(t, "script")
	version, err := exec.Command(cli, "--version").Output()
	testredis.Must(t, err)
	if runtime.GOOS != "linux" || strings.Contains(string(version), " 6.") || strings.Contains(string(version), " 5.") {
		testredis.Missing(t, "redis-cli 7 and the script of util-linux")
	}
	onBothStores(t, func(t *testing.T, gate *testgate.Gate) {
		host, port, _ := net.SplitHostPort(gate.Addr())
		screen, err := os.Create(filepath.Join(t.TempDir(), "screen"))
		testredis.Must(t, err)
		defer func() { _ = screen.Close() }()
		terminal := exec.Command(script, "-qfc", "stty cols 200; exec '"+cli+"' -h "+host+" -p "+port, os.DevNull)
		terminal.Env, terminal.Stdout = append(os.Environ(), "TERM=xterm", "SHELL=/bin/sh", "HOME="+t.TempDir()), screen
		keyboard, err := terminal.StdinPipe()
		testredis.Must(t, err)
		process, err := launch.Start(terminal)
		testredis.Must(t, err)
		defer process.Kill()

		await := func(text string) {
			testredis.Eventually(t, "redis-cli shows "+text, func() bool {
				shown, _ := os.ReadFile(screen.Name())
				return strings.Contains(string(shown), text)
			})
		}
		await(port + "> ")
		_, err = keyboard.Write([]byte("BOARD.ADD "))
		testredis.Must(t, err)
		await("board member score [member score ...]")
	})
}
