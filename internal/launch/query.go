package launch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"
)

const queryTimeout = 10 * time.Second

// Do runs one command on a connection of its own, and returns the reply's
// scalars in order, however they were nested. Nil is left out, and an error
// reply is an error.
func (s *Server) Do(args ...string) ([]string, error) {
	conn, err := net.DialTimeout("tcp4", s.Addr(), queryTimeout)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(queryTimeout)); err != nil {
		return nil, err
	}
	if s.password != "" {
		if _, err := exchange(conn, []string{"AUTH", s.password}); err != nil {
			return nil, fmt.Errorf("AUTH on %s: %w", s.Addr(), err)
		}
	}
	reply, err := exchange(conn, args)
	if err != nil {
		return nil, fmt.Errorf("%s on %s: %w", strings.Join(args[:min(2, len(args))], " "), s.Addr(), err)
	}
	return reply, nil
}

// Text is Do for a command that replies with one scalar.
func (s *Server) Text(args ...string) (string, error) {
	reply, err := s.Do(args...)
	if err != nil {
		return "", err
	}
	if len(reply) != 1 {
		return "", fmt.Errorf("%q on %s: want one value, got %q", args, s.Addr(), reply)
	}
	return reply[0], nil
}

// Info returns the fields of one section of INFO.
func (s *Server) Info(section string) (map[string]string, error) {
	return s.fields("INFO", section)
}

func (s *Server) fields(args ...string) (map[string]string, error) {
	text, err := s.Text(args...)
	if err != nil {
		return nil, err
	}
	fields := make(map[string]string)
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}

// expect returns an error unless the named field of the reply to args is want.
func (s *Server) expect(name, want string, args ...string) error {
	fields, err := s.fields(args...)
	if err == nil && fields[name] != want {
		return fmt.Errorf("%s has %s:%s, want %s", s.Addr(), name, fields[name], want)
	}
	return err
}

func (s *Server) run(args ...string) error {
	_, err := s.Do(args...)
	return err
}

func exchange(conn net.Conn, args []string) ([]string, error) {
	request := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(arg), arg)
	}
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	r := bufio.NewReader(conn)
	var scalars []string
	for pending := 1; pending > 0; pending-- {
		line, err := r.ReadString('\n')
		if err != nil {
			return nil, err
		}
		kind, rest := line[0], strings.TrimSuffix(line[1:], "\r\n")
		size, err := strconv.Atoi(rest)
		switch {
		case kind == '-':
			return nil, errors.New(rest)
		case kind == '+' || kind == ':':
			scalars = append(scalars, rest)
		case err != nil || kind != '*' && kind != '$':
			return nil, fmt.Errorf("not a RESP2 reply: %q", line)
		case size < 0:
		case kind == '*':
			pending += size
		default:
			body := make([]byte, size+2)
			if _, err := io.ReadFull(r, body); err != nil {
				return nil, err
			}
			scalars = append(scalars, string(body[:size]))
		}
	}
	return scalars, nil
}
