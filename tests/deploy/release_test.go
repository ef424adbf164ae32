package deploy

import (
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

func expectDemo(t *testing.T, binary string) {
	t.Helper()
	expectIn(t, run(t, t.TempDir(), binary, "demo"), " 5 allowed", "20 of 20 scores kept", "keeps its lock")
}

func TestArchive(t *testing.T) {
	t.Parallel()
	bash, dist := testredis.Need(t, "bash"), t.TempDir()
	run(t, root, "env", "VERSION=v1.2.3", "DIST="+dist, bash, "deploy/dist.sh", runtime.GOOS+"/"+runtime.GOARCH)
	name := "atomgate-v1.2.3-" + runtime.GOOS + "-" + runtime.GOARCH

	archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
	testredis.Must(t, err)
	expectIn(t, run(t, dist, "cat", "atomgate-v1.2.3.sha256"), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name))

	listing := run(t, dist, "tar", "-tzf", name+".tar.gz")
	expectIn(t, listing, name+"/docs/clients.md", name+"/docs/examples/node/package.json")
	if strings.Contains(listing, "node_modules") {
		t.Error("the archive holds node_modules")
	}

	run(t, dist, "tar", "-xzf", name+".tar.gz")
	binary := filepath.Join(dist, name, "atomgate")
	build, err := buildinfo.ReadFile(binary)
	testredis.Must(t, err)
	expectIn(t, build.String(), "CGO_ENABLED=0", "-trimpath=true")
	expectIn(t, run(t, dist, binary, "version"), "atomgate v1.2.3")
	expectIn(t, run(t, dist, binary, "check", "--config", name+"/config/example.yaml"), ": ok")
	expectDemo(t, binary)
}

func TestInstalledBinary(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	run(t, root, "env", "GOBIN="+bin, "CGO_ENABLED=0", "go", "install", "-trimpath", "./cmd/atomgate")
	binary := filepath.Join(bin, "atomgate")
	// check runs a container's own arguments, with its mount replaced by the mount's source.
	check := func(t *testing.T, args []string, mount, source string) {
		t.Helper()
		argv := []string{binary, "check"}
		for _, arg := range args {
			argv = append(argv, strings.Replace(arg, mount, source, 1))
		}
		expectIn(t, run(t, root, argv...), ": ok")
	}

	t.Run("runs the demo", func(t *testing.T) { expectDemo(t, binary) })
	t.Run("accepts the Compose config", func(t *testing.T) {
		for _, name := range []string{"atomgate", "atomgate-cluster"} {
			sidecar := services(t)[name]
			volume := strings.Split(sidecar.Volumes[0], ":")
			check(t, sidecar.Command, volume[1], volume[0])
		}
	})
	t.Run("passes the containers' health checks", func(t *testing.T) {
		_, line, _ := strings.Cut(read(t, "Dockerfile"), "\nHEALTHCHECK ")
		_, command, _ := strings.Cut(line, " CMD ")
		var ofImage []string
		testredis.Must(t, json.NewDecoder(strings.NewReader(command)).Decode(&ofImage))
		admin := "ATOMGATE_ADMIN=" + testgate.Start(t, testgate.Options{}).AdminAddr()
		probe := func(argv []string, want string) {
			t.Helper()
			if argv[0] != "/atomgate" {
				t.Fatalf("the image has no %s", argv[0])
			}
			expectIn(t, run(t, root, append([]string{"env", admin, binary}, argv[1:]...)...), want)
		}
		probe(ofImage, "ok")
		for name, file := range map[string]string{"atomgate": "atomgate.yaml", "atomgate-cluster": "cluster.yaml"} {
			probe(services(t)[name].Healthcheck.Test[1:], "ready")
			// The check is not given the config, so that must keep the default port.
			expectIn(t, read(t, "deploy/compose/"+file), "\nadmin: 0.0.0.0:9380\n")
		}
	})
	t.Run("accepts the ConfigMap", func(t *testing.T) {
		text, sidecar := manifest(t)
		volume := t.TempDir()
		write(t, filepath.Join(volume, "atomgate.yaml"), text)
		check(t, sidecar.Args, sidecar.Mounts[0].Path, volume)
	})
}
