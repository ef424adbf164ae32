package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Source is a config file, which is optional, and the flags that beat it.
type Source struct {
	File             string
	Listen           string
	Admin            string
	Upstream         string
	Password         string // For the upstream.
	SentinelPassword string
	Audit            bool
	AllowAnonymous   bool
	DropIn           bool
}

// Load reads and checks a configuration.
func Load(source Source) (*Config, error) {
	cfg := defaults()
	cfg.Source = source
	if source.File == "" {
		cfg.Upstream.URL = Embedded
	} else if err := cfg.read(source.File); err != nil {
		return nil, err
	}
	cfg.Listen = strings.TrimSpace(cmp.Or(source.Listen, cfg.Listen))
	cfg.Admin = strings.TrimSpace(cmp.Or(source.Admin, cfg.Admin))
	cfg.DropIn = cfg.DropIn || source.DropIn
	cfg.Announce = strings.TrimSpace(cfg.Announce)
	if source.Upstream != "" {
		cfg.Upstream.URL = source.Upstream
		cfg.Upstream.Sentinel = Sentinel{}
		cfg.Upstream.Seeds = nil
	}
	cfg.Upstream.URL = strings.TrimSpace(cfg.Upstream.URL)
	cfg.Upstream.ServerName = strings.TrimSpace(cfg.Upstream.ServerName)
	cfg.Upstream.Sentinel.Username = strings.TrimSpace(cfg.Upstream.Sentinel.Username)
	if strings.EqualFold(cfg.Upstream.URL, Embedded) {
		cfg.Upstream.URL = Embedded
	}
	if strings.EqualFold(cfg.Admin, AdminOff) || cfg.Admin == "false" {
		cfg.Admin = AdminOff
	}
	return cfg, cfg.Blame(cfg.validate())
}

// Blame adds the file's name to an error about the configuration.
func (c *Config) Blame(err error) error {
	if err == nil || c.Source.File == "" {
		return err
	}
	return fmt.Errorf("%s: %w", c.Source.File, err)
}

func (c *Config) read(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(c); err != nil && !errors.Is(err, io.EOF) {
		if before, _, found := strings.Cut(string(text), noBreakSpace); found {
			return c.Blame(fmt.Errorf("%w (line %d has a no-break space, which is no space to YAML)", reword(err), 1+strings.Count(before, "\n")))
		}
		return c.Blame(reword(err))
	}
	var next yaml.Node
	err = decoder.Decode(&next)
	nothingFollows := errors.Is(err, io.EOF) || (err == nil && next.Content[0].Tag == "!!null")
	if !nothingFollows {
		return c.Blame(errors.New("there are settings after a second '---'; put them all in one YAML document"))
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return c.Blame(reword(err))
	}
	var p problems
	for _, root := range document.Content {
		p.checkWritten(root, "")
	}
	return c.Blame(errors.Join(p...))
}

var rewordings = []struct {
	pattern *regexp.Regexp
	plain   string
}{
	{regexp.MustCompile(`^yaml: (unmarshal errors:\n +)?`), ""},
	// What follows a colon with no space is a value, and may be a password.
	{regexp.MustCompile(`field ([\w-]*):.* not found in type \S+`), `put a space after "$1:"`},
	{regexp.MustCompile(`field .*@.* not found in type \S+`), "a comma cuts a value short; put the value in quotes"},
	{regexp.MustCompile(`field password not found in type config.User`), `unknown key "password"; give its hash as password_sha256`},
	{regexp.MustCompile(`field password not found in type \S+`), `unknown key "password"; name a file that holds it as password_file`},
	{regexp.MustCompile(`field (.*) not found in type \S+`), `unknown key "$1"`},
	{regexp.MustCompile(`field (.*) already set in type \S+`), `"$1" is given twice`},
	{regexp.MustCompile(`cannot unmarshal !!map into string`), "expected text; put a value that starts with { in quotes"},
	{regexp.MustCompile(`cannot unmarshal .* into \[\]\S+`), "expected a list"},
	{regexp.MustCompile(`cannot unmarshal .* into (map\[|config\.)\S+`), "expected keys with values, as in 'key: value'"},
	{regexp.MustCompile(`cannot unmarshal .* into bool`), "expected true or false, without quotes"},
	{regexp.MustCompile(`cannot unmarshal .* into string`), "expected a single value"},
	{regexp.MustCompile(`(cannot start any token|tab character.*|did not find expected .*)$`),
		"$1 (indent with spaces, not tabs, and put a value that starts with @, * or { in quotes)"},
}

// reword says what the YAML library's error means without Go's type names.
func reword(err error) error {
	text := err.Error()
	for _, r := range rewordings {
		text = r.pattern.ReplaceAllString(text, r.plain)
	}
	return errors.New(text)
}

// Path resolves a file name of the configuration, which is relative to the config file.
func (c *Config) Path(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(c.Source.File), name)
}

// Files lists the files whose change calls for a reload.
func (c *Config) Files() []string {
	files := []string{c.Source.File, c.Path(c.TLS.Cert), c.Path(c.TLS.Key), c.Path(c.TLS.ClientCA)}
	for _, command := range c.Commands {
		files = append(files, c.Path(command.Script))
	}
	slices.Sort(files)
	return slices.DeleteFunc(files, func(name string) bool { return name == "" })
}
