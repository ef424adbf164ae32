package deploy

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

type probe struct {
	Get struct {
		Path string
		Port int
	} `yaml:"httpGet"`
}

type container struct {
	Args          []string
	RestartPolicy string `yaml:"restartPolicy"`
	Startup       probe  `yaml:"startupProbe"`
	Liveness      probe  `yaml:"livenessProbe"`
	Readiness     probe  `yaml:"readinessProbe"`
	Mounts        []struct {
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

// manifest returns the config in the ConfigMap, and the sidecar's container.
func manifest(t *testing.T) (string, container) {
	var configMap struct{ Data map[string]string }
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct {
					Sidecars []container `yaml:"initContainers"`
				}
			}
		}
	}
	documents := yaml.NewDecoder(strings.NewReader(read(t, "deploy/kubernetes.yaml")))
	testredis.Must(t, documents.Decode(&configMap))
	testredis.Must(t, documents.Decode(&deployment))
	return configMap.Data["atomgate.yaml"], deployment.Spec.Template.Spec.Sidecars[0]
}

func TestKubernetesProbes(t *testing.T) {
	t.Parallel()
	text, sidecar := manifest(t)
	var addrs struct{ Listen, Admin string }
	testredis.Must(t, yaml.Unmarshal([]byte(text), &addrs))
	if sidecar.RestartPolicy != "Always" || !config.IsLocal(addrs.Listen) {
		t.Errorf("restartPolicy %q and listen %q, want a native sidecar on loopback", sidecar.RestartPolicy, addrs.Listen)
	}
	for _, p := range []probe{sidecar.Startup, sidecar.Liveness, sidecar.Readiness} {
		if want := "0.0.0.0:" + strconv.Itoa(p.Get.Port); addrs.Admin != want {
			t.Errorf("a probe needs admin on %s, not %s", want, addrs.Admin)
		}
	}

	relay := testredis.NewRelay(t, testredis.Server(t).Addr())
	relay.Refuse()
	gate := testgate.Start(t, testgate.Options{Upstream: relay.URL(), YAML: text})
	passes := func(p probe) bool {
		status, _ := gate.Get(t, p.Get.Path)
		return status == http.StatusOK
	}
	if !passes(sidecar.Startup) || !passes(sidecar.Liveness) || passes(sidecar.Readiness) {
		t.Error("without Redis the sidecar must count as started and alive, but not ready")
	}
	relay.Admit()
	testredis.Eventually(t, "the readiness probe passes", func() bool { return passes(sidecar.Readiness) })
}
