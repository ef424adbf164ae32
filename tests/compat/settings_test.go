package compat

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

// configs checks and serves the configs that the release shipped. The flags move
// their listeners and upstream to private ports.
func (v versions) configs(t *testing.T) {
	var configMap struct{ Data map[string]string }
	testredis.Must(t, yaml.Unmarshal([]byte(v.releasedFile(t, "deploy/kubernetes.yaml")), &configMap))
	for name, config := range map[string]string{
		"example":    filepath.Join(v.released.Source, "config/example.yaml"),
		"compose":    filepath.Join(v.released.Source, "deploy/compose/atomgate.yaml"),
		"kubernetes": configFile(t, configMap.Data["atomgate.yaml"]),
	} {
		parallel(t, name, func(t *testing.T) {
			printed(t, launch.SidecarCommand(v.present.Binary, nil, "check", "--config", config, "--allow-anonymous"))
			released := testredis.Dial(t, serve(t, v.released, testredis.Server(t).URL(), config).Addr())
			present := testredis.Dial(t, serve(t, v.present, testredis.Server(t).URL(), config).Addr())
			for _, probe := range v.probes {
				reply := released.Do(strings.Fields(probe)...)
				want := reply.String()
				// Of an error, only the first word is promised.
				if reply.Err() != nil {
					want = "-" + reply.Class() + " ..."
				}
				present.Play(probe + " => " + want)
			}
		})
	}
}

// printed runs a command that must succeed.
func printed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, text)
	}
	return string(text)
}

var (
	// usageName matches a flag or variable in the output of --help.
	usageName      = regexp.MustCompile(`--[a-z-]+|ATOMGATE_[A-Z_]+`)
	subcommandName = regexp.MustCompile(`(?m)^  [a-z]+\b`)
)

// usage finds every name in the --help of the release's subcommands in the present one.
func (v versions) usage(t *testing.T) {
	subcommands := subcommandName.FindAllString(printed(t, launch.SidecarCommand(v.released.Binary, nil, "--help")), -1)
	if len(subcommands) == 0 {
		t.Fatal("found no subcommands in the release's --help")
	}
	for _, subcommand := range subcommands {
		subcommand = strings.TrimSpace(subcommand)
		names := func(build launch.Build) []string {
			return usageName.FindAllString(printed(t, launch.SidecarCommand(build.Binary, nil, subcommand, "--help")), -1)
		}
		present := names(v.present)
		for _, name := range names(v.released) {
			if !slices.Contains(present, name) {
				t.Errorf("%s --help no longer has %s", subcommand, name)
			}
		}
	}
	// The help does not show this flag.
	printed(t, launch.SidecarCommand(v.present.Binary, nil, "--version"))
}

// flags shows that each setting takes effect, both as a flag and as a variable.
func (v versions) flags(t *testing.T) {
	for name, command := range waysToSet {
		parallel(t, name, func(t *testing.T) {
			v.each(t, func(t *testing.T, build launch.Build) {
				redis := testredis.Server(t)
				testredis.Dial(t, redis.Addr()).Expect("OK", "CONFIG", "SET", "requirepass", "secret")
				listen, admin := testredis.FreeAddr(t), testredis.FreeAddr(t)
				// A setting that is ignored falls back to the file, and so stays on private ports.
				config := configFile(t, "listen: "+testredis.FreeAddr(t)+"\nadmin: off\n"+
					"upstream: {url: embedded, timeout: 1m}\nquotas: {declared: {limit: 7, window: 1h}}\n")
				cmd := command(build.Binary, map[string]string{
					"config": config, "listen": listen, "admin": admin, "upstream": redis.URL(), "audit": "true",
				}, "serve")
				cmd.Env = append(cmd.Env, "ATOMGATE_UPSTREAM_PASSWORD=secret")
				process, err := launch.Start(cmd)
				testredis.Must(t, err)
				t.Cleanup(process.Kill)
				awaitListener(t, process, listen)
				awaitListener(t, process, admin)
				testredis.Dial(t, listen).Play(`
					QUOTA.TAKE declared a => [1 7 6 ...]
					KEYS * => ["{a}:quota:declared"]`)
				direct := testredis.Dial(t, redis.Addr())
				direct.Play(`
					AUTH secret => OK
					DBSIZE => 1`)

				// Only checked, so nothing listens beyond loopback.
				open := map[string]string{"config": config, "upstream": redis.URL(), "listen": "0.0.0.0:6380"}
				if err := command(build.Binary, open, "check").Run(); err == nil {
					t.Error("an open listener without users passed the check")
				}
				open["allow-anonymous"] = "true"
				printed(t, command(build.Binary, open, "check"))
			})
		})
	}
}

var waysToSet = map[string]func(binary string, settings map[string]string, subcommand string) *exec.Cmd{
	"flags": withFlags, "variables": withVariables,
}

func withFlags(binary string, settings map[string]string, subcommand string) *exec.Cmd {
	args := []string{subcommand}
	for name, value := range settings {
		args = append(args, "--"+name)
		if value != "true" {
			args = append(args, value)
		}
	}
	return launch.SidecarCommand(binary, nil, args...)
}

func withVariables(binary string, settings map[string]string, subcommand string) *exec.Cmd {
	var env []string
	for name, value := range settings {
		env = append(env, "ATOMGATE_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"="+value)
	}
	return launch.SidecarCommand(binary, env, subcommand)
}

func awaitListener(t *testing.T, process *launch.Process, addr string) {
	t.Helper()
	testredis.Eventually(t, "a listener on "+addr, func() bool {
		if !process.Running() {
			t.Fatalf("the sidecar ended: %v", process.Wait())
		}
		conn, err := testredis.Connect(addr)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}
