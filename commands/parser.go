package commands

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/units"
)

const (
	maxNameBytes = 256
	// maxExact is the largest integer that Lua and sorted sets hold exactly, with all below it.
	maxExact = 1<<53 - 1
)

// parser reads a command's arguments in order. It keeps the first error and
// then gives harmless values, so that a plan reads straight through.
type parser struct {
	command *Command
	rest    [][]byte
	err     error
	// seen has a bit for each option that was given, by its place in command.Args.
	seen uint64
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *parser) reject(name string, value []byte, cause string) {
	p.fail(errs.Bad(name + " " + errs.Quote(value) + " " + cause))
}

func (p *parser) more() bool { return p.err == nil && len(p.rest) > 0 }

// nextIs reports whether the next argument is a keyword.
func (p *parser) nextIs(token string) bool {
	return p.more() && len(p.rest[0]) == len(token) && strings.EqualFold(string(p.rest[0]), token)
}

// nextIsNumeric reports whether the next argument is meant as a number, and not as a keyword.
func (p *parser) nextIsNumeric() bool {
	return p.more() && bytes.IndexAny(p.rest[0], "0123456789+-.") == 0
}

func (p *parser) next(name string) []byte {
	if len(p.rest) == 0 {
		p.fail(errs.Bad(name + " is missing its value; the syntax is " + p.command.Syntax()))
		return nil
	}
	arg := p.rest[0]
	p.rest = p.rest[1:]
	return arg
}

// option reads the next keyword that the command declares, and returns "" at the end.
func (p *parser) option() string {
	if !p.more() {
		return ""
	}
	for i := range p.command.Args {
		arg := &p.command.Args[i]
		if arg.Token == "" || !p.nextIs(arg.Token) {
			continue
		}
		if p.seen&(1<<i) != 0 && !arg.Repeated {
			p.fail(errs.Bad("option " + arg.Token + " is given twice"))
			return ""
		}
		p.seen |= 1 << i
		p.rest = p.rest[1:]
		return arg.Token
	}
	p.fail(errs.Bad("unknown option " + errs.Quote(p.rest[0]) + "; the syntax is " + p.command.Syntax()))
	return ""
}

// onlyRequestID reads the options of a command whose only option is ID.
func (p *parser) onlyRequestID() (id []byte) {
	for p.option() != "" {
		id = p.word("ID")
	}
	return id
}

// word reads a member, token or request id. An error does not show it, since it may be a secret.
func (p *parser) word(name string) []byte {
	arg := p.next(name)
	if len(arg) == 0 || len(arg) > maxNameBytes {
		p.fail(errs.Bad(fmt.Sprintf("%s must be 1 to %d bytes, not %d", name, maxNameBytes, len(arg))))
	}
	return arg
}

func (p *parser) id(name string) []byte {
	arg := p.word(name)
	if hasBraces(arg) {
		p.reject(name, arg, "must not hold { or }; pass the bare id, and atomgate builds the key")
	}
	return arg
}

func hasBraces(id []byte) bool { return bytes.IndexByte(id, '{') >= 0 || bytes.IndexByte(id, '}') >= 0 }

func (p *parser) integer(name string, low, high int64) int64 {
	arg := p.next(name)
	n, ok := resp.ParseInt(arg)
	if !ok || n < low || n > high {
		p.reject(name, arg, fmt.Sprintf("must be an integer from %d to %d", low, high))
		return low
	}
	return n
}

func (p *parser) duration(name string) time.Duration {
	arg := p.next(name)
	d, err := units.ParseDuration(string(arg[:min(len(arg), maxNameBytes)]))
	if err != nil {
		p.reject(name, arg, err.Error())
	}
	return d
}

// number reads a decimal that a double holds without surprises.
func (p *parser) number(name string) float64 {
	arg := p.next(name)
	n, err := strconv.ParseFloat(string(arg), 64)
	decimal := len(bytes.Trim(arg, "0123456789+-.eE")) == 0
	malformed := err != nil && n == 0 // One that is only too large comes back infinite.
	switch {
	case !decimal || malformed:
		p.reject(name, arg, "must be a finite decimal number, such as 170 or 1.5")
	case math.Abs(n) > maxExact:
		p.reject(name, arg, "must be within +/-9007199254740991 (2^53-1), where numbers are exact")
	}
	return n
}

// appendNumber writes the shortest plain decimal that reads back as n.
func appendNumber(dst []byte, n float64) []byte {
	if math.IsInf(n, 0) { // Only other code can have stored one.
		return append(dst, strings.TrimPrefix(strings.ToLower(fmt.Sprint(n)), "+")...)
	}
	if n == math.Trunc(n) && math.Abs(n) <= maxExact { // This also turns -0 into 0.
		return strconv.AppendInt(dst, int64(n), 10)
	}
	return strconv.AppendFloat(dst, n, 'f', -1, 64)
}
