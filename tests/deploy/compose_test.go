package deploy

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testgate"
)

type service struct {
	Build, Image            string
	NetworkMode             string `yaml:"network_mode"`
	Command, Ports, Volumes []string
	Healthcheck             struct{ Test []string }
}

func services(t *testing.T) map[string]service {
	return decode[struct{ Services map[string]service }](t, "docker-compose.yml").Services
}

func TestComposeAcceptsEveryProfile(t *testing.T) {
	t.Parallel()
	compose := testgate.NeedTool(t, "docker-compose")
	listed := strings.Fields(run(t, root, compose, "--profile", "cluster", "--profile", "monitoring", "config", "--services"))
	slices.Sort(listed)
	if want := slices.Sorted(maps.Keys(services(t))); !slices.Equal(listed, want) {
		t.Errorf("the services are %v, want %v", listed, want)
	}
}

func TestComposeStaysOnThisMachine(t *testing.T) {
	t.Parallel()
	published := 0
	for name, service := range services(t) {
		if service.NetworkMode != "" {
			t.Errorf("%s has a network_mode, which can bypass its ports", name)
		}
		for _, port := range service.Ports {
			if published++; !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
	}
	if published == 0 {
		t.Error("no port is published")
	}
}

func TestComposeMountsExist(t *testing.T) {
	t.Parallel()
	for name, service := range services(t) {
		for _, volume := range service.Volumes {
			source, _, _ := strings.Cut(volume, ":")
			if _, err := os.Stat(filepath.Join(root, source)); err != nil && strings.HasPrefix(source, ".") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestImageContextHoldsEveryPackage(t *testing.T) {
	t.Parallel()
	context := strings.Split(read(t, ".dockerignore"), "\n")
	for dependency := range strings.FieldsSeq(run(t, root, "go", "list", "-deps", "./cmd/atomgate")) {
		dir, ours := strings.CutPrefix(dependency, "github.com/atomgate/atomgate/")
		if ours && !slices.ContainsFunc(context, func(line string) bool { return strings.HasPrefix("!"+dir+"/", line+"/") }) {
			t.Errorf(".dockerignore leaves out %s", dir)
		}
	}
}
