package commands

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/units"
)

// param is a typed argument of a custom command.
type param struct {
	Arg
	kind config.Word
	// read checks the next argument and returns it as the script gets it.
	read func(*parser) []byte
}

func newParam(cfg config.Argument) (param, error) {
	if cfg.Name == "" || !isQuotaName([]byte(cfg.Name)) {
		return param{}, errors.New("needs a name of letters, digits, '_', '.' and '-'")
	}
	name := cfg.Name
	p := param{Arg: text(name), kind: cfg.Type}
	whole := func(p *parser) int64 { return p.integer(name, math.MinInt64, math.MaxInt64) }
	sized := func(read func(*parser, string) []byte) (func(*parser) []byte, error) {
		return bounded(cfg, " bytes", whole, func(p *parser) (int64, []byte) {
			value := read(p, name)
			return int64(len(value)), value
		})
	}
	integral := func(read func(*parser) int64) (func(*parser) []byte, error) {
		return bounded(cfg, "", read, func(p *parser) (int64, []byte) {
			n := read(p)
			return n, strconv.AppendInt(nil, n, 10)
		})
	}
	var err error
	switch cfg.Type {
	case "id":
		p.read, err = sized((*parser).id)
	case "string":
		p.read, err = sized((*parser).next)
	case "int":
		p.Arg = integer(name)
		p.read, err = integral(whole)
	case "duration":
		p.read, err = integral(func(p *parser) int64 { return units.Millis(p.duration(name)) })
	case "number":
		p.Arg = double(name)
		p.read, err = bounded(cfg, "", func(p *parser) float64 { return p.number(name) }, func(p *parser) (float64, []byte) {
			n := p.number(name)
			return n, appendNumber(nil, n)
		})
	default:
		err = fmt.Errorf("must have the type id, string, int, number or duration, not %q", cfg.Type)
	}
	return p, err
}

// bounded adds cfg's min and max, which readBound reads, to a reader that gives a value and its measure.
func bounded[T cmp.Ordered](cfg config.Argument, unit string, readBound func(*parser) T, read func(*parser) (T, []byte)) (func(*parser) []byte, error) {
	var bounds [2]T
	for i, text := range []string{cfg.Min, cfg.Max} {
		if text == "" {
			continue
		}
		p := parser{rest: [][]byte{[]byte(text)}}
		bounds[i] = readBound(&p)
		if p.err != nil {
			return nil, errors.New("has a bad min or max: " + strings.TrimPrefix(p.err.Error(), "ERR "))
		}
	}
	if cfg.Min != "" && cfg.Max != "" && bounds[0] > bounds[1] {
		return nil, errors.New("has a min above its max")
	}
	return func(p *parser) []byte {
		measure, value := read(p)
		if cfg.Min != "" && measure < bounds[0] {
			p.fail(errs.Bad(cfg.Name + " must be at least " + cfg.Min + unit))
		} else if cfg.Max != "" && measure > bounds[1] {
			p.fail(errs.Bad(cfg.Name + " must be at most " + cfg.Max + unit))
		}
		return value
	}, nil
}
