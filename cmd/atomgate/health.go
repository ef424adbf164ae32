package main

import (
	"errors"
	"fmt"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/remote"
)

type healthCmd struct {
	Ready bool `help:"Ask whether it can serve, and not only whether it runs."`
}

func (c healthCmd) Run(f *flags) error {
	admin, err := f.givenAdmin()
	if err != nil {
		return err
	}
	cfg, err := config.Load(config.Source{Admin: admin})
	if err != nil {
		return err
	}
	if cfg.Admin == config.AdminOff {
		return errors.New("health needs the admin listener, which is off")
	}
	path := "/healthz"
	if c.Ready {
		path = "/readyz"
	}
	answer, err := remote.Health(cfg.Admin, path)
	if err != nil {
		return err
	}
	fmt.Println(answer)
	return nil
}

// givenAdmin checks nothing else in the config, since a sidecar that has rejected an edit is still healthy.
func (f *flags) givenAdmin() (string, error) {
	if f.Admin != "" || f.Config == "" {
		return f.Admin, nil
	}
	text, err := os.ReadFile(f.Config)
	if err != nil {
		return "", err
	}
	var file struct {
		Admin string `yaml:"admin"`
	}
	if yaml.Unmarshal(text, &file) != nil { // The error could show a password.
		return "", errors.New(f.Config + " is not valid YAML; mend it, or give --admin")
	}
	return file.Admin, nil
}
