package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// BinaryVariable names the environment variable that chooses the server.
const BinaryVariable = "ATOMGATE_TEST_SERVER"

// Binary returns the path of the server to run: $ATOMGATE_TEST_SERVER if set,
// or else redis-server on PATH.
func Binary() (string, error) { return binaryOr("") }

func binaryOr(chosen string) (string, error) {
	return exec.LookPath(cmp.Or(chosen, os.Getenv(BinaryVariable), "redis-server"))
}

// The defaults write nothing to disk, and let a replica catch up at once.
var serverDefaults = []string{
	"--save", "",
	"--appendonly", "no",
	"--repl-diskless-sync", "no",
	"--repl-ping-replica-period", "1",
}

var errPortTaken = errors.New("port taken")

// Server is one Redis process, with a port and a directory that outlast it
// until Close. One goroutine at a time may stop or restart it; any may query.
type Server struct {
	port     *Port
	dir      string
	password string
	binary   string // "" for Binary's
	args     []string
	ready    string // what the log says once the server listens
	process  atomic.Pointer[Process]
}

// NewServer starts a server with extra arguments, such as "--maxmemory", "8mb".
// They cannot change its port, address, directory or logging. A password given
// by "--requirepass" is also used by Do and for replication.
func NewServer(args ...string) (*Server, error) { return NewServerOf("", args...) }

// NewServerOf is NewServer for a binary other than the usual one.
func NewServerOf(binary string, args ...string) (*Server, error) {
	s := &Server{binary: binary, args: slices.Concat(serverDefaults, args), ready: "Ready to accept connections"}
	if i := slices.Index(args, "--requirepass"); i >= 0 && i+1 < len(args) {
		s.password = args[i+1]
		s.args = append([]string{"--masterauth", s.password}, s.args...)
	}
	var err error
	if s.dir, err = newDir(); err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		if s.port, err = ReservePort(); err != nil {
			return nil, errors.Join(err, os.RemoveAll(s.dir))
		}
		if err = s.start(); err == nil {
			return s, nil
		}
		// A program that knows nothing of the claim can still take the port.
		if !errors.Is(err, errPortTaken) || attempt == 5 {
			s.Close()
			return nil, err
		}
		s.port.Release()
	}
}

// NewReplica starts a replica of master, and waits until it is in step.
func NewReplica(master *Server, args ...string) (*Server, error) {
	follow := []string{"--replicaof", host, strconv.Itoa(master.Port())}
	if master.password != "" {
		follow = append(follow, "--requirepass", master.password)
	}
	s, err := NewServer(slices.Concat(follow, args)...)
	if err != nil {
		return nil, err
	}
	if err := await("the replica to follow", func() error { return s.follows(master) }); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// follows checks both ends, because WAIT counts a replica only once the master
// has it online.
func (s *Server) follows(master *Server) error {
	if err := s.expect("master_link_status", "up", "INFO", "replication"); err != nil {
		return err
	}
	info, err := master.Text("INFO", "replication")
	if err == nil && !strings.Contains(info, fmt.Sprintf("port=%d,state=online", s.Port())) {
		return fmt.Errorf("%s is not online at %s", s.Addr(), master.Addr())
	}
	return err
}

func newDir() (string, error) { return os.MkdirTemp("", "atomgate-redis-") }

func (s *Server) logPath() string { return filepath.Join(s.dir, "server.log") }

// start goes by the log, not by PING: that needs no rights on the server, and
// cannot mistake another listener on the port for it.
func (s *Server) start() error {
	binary, err := binaryOr(s.binary)
	if err != nil {
		return err
	}
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, slices.Concat(s.args, []string{
		"--port", strconv.Itoa(s.Port()), "--bind", host, "--dir", s.dir,
		"--daemonize", "no", "--logfile", "", "--loglevel", "notice",
	})...)
	cmd.Stdout, cmd.Stderr = log, log
	p, err := Start(cmd)
	_ = log.Close()
	if err != nil {
		return err
	}
	s.process.Store(p)

	deadline := time.After(patience)
	for !strings.Contains(s.Log(), s.ready) {
		select {
		case <-p.Exited():
			if strings.Contains(s.Log(), "Address already in use") {
				return fmt.Errorf("%s: %w", s.Addr(), errPortTaken)
			}
			return fmt.Errorf("%s ended at start:\n%s", binary, s.Log())
		case <-deadline:
			p.Kill()
			return fmt.Errorf("%s was not ready in %v:\n%s", binary, patience, s.Log())
		case <-time.After(firstPause):
		}
	}
	return nil
}

// Addr returns host:port.
func (s *Server) Addr() string { return s.port.Addr() }

// URL returns redis://host:port.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// Port returns the port number.
func (s *Server) Port() int { return s.port.Number() }

// Pid returns the id of the latest process.
func (s *Server) Pid() int { return s.process.Load().Pid() }

// Log returns what the latest process has logged.
func (s *Server) Log() string {
	text, err := os.ReadFile(s.logPath())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Running reports whether the server is neither down nor paused.
func (s *Server) Running() bool { return s.process.Load().Running() }

// Stop shuts the server down in order. Restart brings it back.
func (s *Server) Stop() { s.process.Load().Stop() }

// Kill ends the server as a crash would. Restart brings it back.
func (s *Server) Kill() { s.process.Load().Kill() }

// Pause freezes the server: connections stay open and nothing answers.
func (s *Server) Pause() error { return s.process.Load().Pause() }

// Resume undoes Pause.
func (s *Server) Resume() error { return s.process.Load().Resume() }

// Data says what a restart does with the keys.
type Data int

const (
	// LoseData restarts the server empty. A cluster node keeps its identity.
	LoseData Data = iota
	// KeepData shuts a running server down with a save, so no acknowledged
	// write is lost. One that is down or paused has only what is on its disk:
	// start it with "--appendonly", "yes" for writes to outlive Kill.
	KeepData
)

// Restart ends the server if need be, and starts it again on the same port.
func (s *Server) Restart(data Data) error {
	if data == KeepData && s.Running() {
		// Success closes the connection, so only the exit tells it from failure.
		err := s.run("SHUTDOWN", "SAVE")
		select {
		case <-s.process.Load().Exited():
		case <-time.After(patience):
			return errors.Join(fmt.Errorf("%s did not shut down", s.Addr()), err)
		}
	}
	s.Kill()
	if data == LoseData {
		for _, name := range []string{"dump.rdb", "appendonly.aof", "appendonlydir"} {
			if err := os.RemoveAll(filepath.Join(s.dir, name)); err != nil {
				return err
			}
		}
	}
	return s.startOnOwnPort()
}

// startOnOwnPort waits out a child that has forked and still holds the socket.
func (s *Server) startOnOwnPort() error {
	var err error
	waited := await("the port to be free", func() error {
		if err = s.start(); errors.Is(err, errPortTaken) {
			return err
		}
		return nil
	})
	return cmp.Or(waited, err)
}

// Close kills the server, and gives up its port and directory.
func (s *Server) Close() {
	if p := s.process.Load(); p != nil {
		p.Kill()
	}
	s.port.Release()
	_ = os.RemoveAll(s.dir)
}

func closeAll(servers []*Server) {
	for _, s := range servers {
		s.Close()
	}
}

func running(servers []*Server) []*Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s *Server) bool { return !s.Running() })
}

func addrs(servers []*Server) []string {
	list := make([]string, len(servers))
	for i, s := range servers {
		list[i] = s.Addr()
	}
	return list
}

func byAddr(servers []*Server, addr string) *Server {
	if i := slices.Index(addrs(servers), addr); i >= 0 {
		return servers[i]
	}
	return nil
}
