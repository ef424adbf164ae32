package main

import (
	"errors"
	"fmt"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/remote"
)

type healthCmd struct {
	Ready bool `help:"Ask whether it can serve, and not only whether it runs."`
}

func (c healthCmd) Run(f *flags) error {
	source := config.Source{Admin: f.Admin}
	if f.Admin == "" {
		source.File = f.Config
	}
	// Only the address matters here. The rest may be valid only with the sidecar's own flags.
	cfg, err := config.Load(source)
	if cfg == nil {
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
