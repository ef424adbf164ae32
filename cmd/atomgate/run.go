package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/atomgate/atomgate/internal/job"
	"github.com/atomgate/atomgate/internal/remote"
	"github.com/atomgate/atomgate/internal/units"
)

// duration is written as in commands and the config, or is zero.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	if units.IsZero(string(text)) {
		*d = 0
		return nil
	}
	parsed, err := units.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

type runCmd struct {
	Sidecar sidecarFlag `embed:""`
	Lock    string      `placeholder:"NAME" xor:"hold" help:"Run while holding this lock."`
	Once    string      `placeholder:"NAME" xor:"hold" help:"Run unless a command under this name has succeeded, on any host."`
	Keep    duration    `placeholder:"DURATION" help:"With --once: how long a success is remembered."`
	TTL     duration    `placeholder:"DURATION" default:"30s" help:"How long the hold outlasts a host that dies. Default 30s."`
	Wait    duration    `placeholder:"DURATION" help:"How long to wait for another holder. By default not at all."`
	Command []string    `arg:"" passthrough:"partial" help:"The command and its arguments."`
}

// command is read from the process's arguments, since kong replaces bytes that are not UTF-8.
func (c runCmd) command() []string {
	words := os.Args[len(os.Args)-len(c.Command):]
	if len(words) > 0 && words[0] == "--" {
		return words[1:]
	}
	return words
}

// Validate is called by kong.
func (c runCmd) Validate() error {
	switch {
	case c.Lock == "" && c.Once == "":
		return errors.New("needs --lock NAME or --once NAME")
	case c.Once != "" && c.Keep == 0:
		return errors.New("--once needs --keep DURATION, for how long a success is remembered")
	case c.Once == "" && c.Keep != 0:
		return errors.New("--keep goes only with --once")
	case time.Duration(c.TTL) < job.MinTTL:
		return fmt.Errorf("--ttl must be at least %v", job.MinTTL)
	case len(c.command()) == 0:
		return errors.New("needs a command after --")
	}
	return nil
}

func (c runCmd) Run() error {
	sidecar, err := remote.New(c.Sidecar.URL)
	if err != nil {
		return err
	}
	code, err := job.Job{
		Name:    cmp.Or(c.Lock, c.Once),
		TTL:     time.Duration(c.TTL),
		Wait:    time.Duration(c.Wait),
		Keep:    time.Duration(c.Keep),
		Command: c.command(),
	}.Run(sidecar)
	if err != nil {
		fmt.Fprintln(os.Stderr, "atomgate:", err)
	}
	os.Exit(code)
	return nil
}
