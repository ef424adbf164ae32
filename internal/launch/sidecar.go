package launch

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Sidecar is an atomgate process on private loopback ports.
type Sidecar struct {
	*Process
	listen, admin *Port
	log           *os.File
}

// SidecarCommand returns a command for an atomgate binary. Of the ATOMGATE_
// variables it has only those in env, whatever the caller's shell has set.
func SidecarCommand(binary string, env []string, args ...string) *exec.Cmd {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ATOMGATE_") })
	cmd := exec.Command(binary, args...)
	cmd.Env = append(inherited, env...)
	return cmd
}

// NewSidecar adds --listen and --admin to a SidecarCommand, starts it, and waits until /readyz passes.
func NewSidecar(cmd *exec.Cmd) (*Sidecar, error) {
	s := &Sidecar{}
	if err := s.start(cmd); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sidecar) start(cmd *exec.Cmd) (err error) {
	if s.listen, err = ReservePort(); err != nil {
		return err
	}
	if s.admin, err = ReservePort(); err != nil {
		return err
	}
	if s.log, err = os.CreateTemp("", "atomgate-log-"); err != nil {
		return err
	}
	cmd.Args = append(cmd.Args, "--listen", s.Addr(), "--admin", s.AdminAddr())
	cmd.Stdout, cmd.Stderr = s.log, s.log
	if s.Process, err = Start(cmd); err != nil {
		return err
	}
	err = await("the sidecar to be ready", func() error {
		if !s.Running() {
			return nil // It never will be, so the wait ends here.
		}
		status, body, err := s.Get("/readyz")
		if err == nil && status != http.StatusOK {
			return errors.New(body)
		}
		return err
	})
	if !s.Running() {
		err = errors.Join(errors.New("the sidecar ended"), s.Wait())
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, s.Log())
	}
	return nil
}

// Restart ends the sidecar as a crash would, and starts it again with the same
// ports and log. It does not wait for it to be ready.
func (s *Sidecar) Restart() error {
	s.Kill()
	cmd := exec.Command(s.cmd.Path, s.cmd.Args[1:]...)
	cmd.Env, cmd.Dir = s.cmd.Env, s.cmd.Dir
	cmd.Stdout, cmd.Stderr = s.log, s.log
	process, err := Start(cmd)
	if err != nil {
		return err
	}
	s.Process = process
	return nil
}

// Addr returns the host:port for clients.
func (s *Sidecar) Addr() string { return s.listen.Addr() }

// AdminAddr returns the host:port of the admin listener.
func (s *Sidecar) AdminAddr() string { return s.admin.Addr() }

// Get fetches a path of the admin listener.
func (s *Sidecar) Get(path string) (status int, body string, err error) {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + s.AdminAddr() + path)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// Log returns all that the sidecar has printed.
func (s *Sidecar) Log() string {
	text, err := os.ReadFile(s.log.Name())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Close stops the sidecar, and gives up its ports and its log.
func (s *Sidecar) Close() {
	if s.Process != nil {
		s.Stop()
	}
	for _, port := range []*Port{s.listen, s.admin} {
		if port != nil {
			port.Release()
		}
	}
	if s.log != nil {
		_ = s.log.Close()
		_ = os.Remove(s.log.Name())
	}
}
