// Package deploy checks the files that deploy atomgate, as far as that goes
// without a container engine: docs/deploy.md lists what is and is not run.
package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/atomgate/atomgate/internal/testredis"
)

const root = "../.."

// run returns what a command printed in dir, and ends the test if it fails.
func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	// The developer's own settings must not reach the binary under test.
	for _, variable := range cmd.Environ() {
		if !strings.HasPrefix(variable, "ATOMGATE_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(argv, " "), err, output, &stderr)
	}
	return string(output)
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, name))
	testredis.Must(t, err)
	return string(text)
}

// decode reads a YAML or JSON file of the repository.
func decode[T any](t *testing.T, name string) (value T) {
	t.Helper()
	testredis.Must(t, yaml.Unmarshal([]byte(read(t, name)), &value))
	return value
}

func write(t *testing.T, path, text string) {
	t.Helper()
	testredis.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

func expectIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
