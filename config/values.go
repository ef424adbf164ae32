package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/atomgate/atomgate/internal/calendar"
	"github.com/atomgate/atomgate/internal/units"
)

// scalar reads one value with parse, and gives an error its line.
func scalar[T, Parsed comparable](node *yaml.Node, out *T, parse func(string) (Parsed, error), convert func(Parsed) T) error {
	if node.Kind != yaml.ScalarNode {
		return fmt.Errorf("line %d: expected a single value", node.Line)
	}
	value, err := parse(strings.TrimSpace(node.Value))
	if err != nil {
		return fmt.Errorf("line %d: %q %w", node.Line, node.Value, err)
	}
	*out = convert(value)
	return nil
}

// Duration is a positive time with a unit, such as 500ms or 7d.
type Duration time.Duration

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	return scalar(node, d, units.ParseDuration, func(v time.Duration) Duration { return Duration(v) })
}

// Delay is a Duration that may be zero.
type Delay time.Duration

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Delay) UnmarshalYAML(node *yaml.Node) error {
	if units.IsZero(strings.TrimSpace(node.Value)) {
		*d = 0
		return nil
	}
	return (*Duration)(d).UnmarshalYAML(node)
}

// Size is a number of bytes, such as 64MiB.
type Size int

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Size) UnmarshalYAML(node *yaml.Node) error {
	return scalar(node, s, units.ParseSize, func(v int) Size { return Size(v) })
}

// Int is a whole decimal number. YAML's own would read 010 as 8 and 2.5 as 2.
type Int int64

// UnmarshalYAML implements yaml.Unmarshaler.
func (i *Int) UnmarshalYAML(node *yaml.Node) error {
	return scalar(node, i, func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
		if err != nil {
			return 0, errors.New("must be a whole number in plain digits, such as 100000")
		}
		return n, nil
	}, func(v int64) Int { return Int(v) })
}

// Word is a keyword, held in lower case.
type Word string

// UnmarshalYAML implements yaml.Unmarshaler.
func (w *Word) UnmarshalYAML(node *yaml.Node) error {
	var text string
	err := node.Decode(&text)
	*w = Word(strings.ToLower(strings.TrimSpace(text)))
	return err
}

// Mode is what a policy rule does.
type Mode string

// The modes.
const (
	Off  Mode = "off"
	Warn Mode = "warn"
	Deny Mode = "deny"
)

// UnmarshalYAML implements yaml.Unmarshaler.
func (m *Mode) UnmarshalYAML(node *yaml.Node) error {
	return scalar(node, m, func(text string) (Mode, error) {
		switch mode := Mode(strings.ToLower(text)); mode {
		case Off, Warn, Deny:
			return mode, nil
		case "false": // YAML 1.1 tools write off back as false.
			return Off, nil
		}
		return "", errors.New("must be off, warn or deny")
	}, func(v Mode) Mode { return v })
}

// Window is a duration from first use, or else a calendar unit.
type Window struct {
	Duration time.Duration
	Unit     calendar.Unit
}

// ParseWindow reads a window as it is written in the config and in commands.
func ParseWindow(text string) (Window, error) {
	if unit, ok := calendar.ParseUnit(text); ok {
		return Window{Unit: unit}, nil
	}
	if !strings.ContainsAny(text, "0123456789") {
		return Window{}, errors.New("must be a duration such as 30s or 24h, or minute, hour, day, week, month or year")
	}
	if strings.HasSuffix(text, "M") {
		return Window{}, errors.New("could mean minutes or months: write m for minutes, or month")
	}
	d, err := units.ParseDuration(text)
	return Window{Duration: d}, err
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (w *Window) UnmarshalYAML(node *yaml.Node) error {
	return scalar(node, w, ParseWindow, func(v Window) Window { return v })
}

// List is a list of strings. One string may be written without brackets.
type List []string

// UnmarshalYAML implements yaml.Unmarshaler.
func (l *List) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		several := node.Style == 0 && strings.ContainsAny(node.Value, ", ")
		// A hash pasted with the " -" of sha256sum gets the message about hashes instead.
		if several && !strings.HasSuffix(node.Value, " -") {
			return fmt.Errorf("line %d: write several values as a list, [a, b], or put one that has a comma or space in quotes", node.Line)
		}
		*l = List{node.Value}
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return fmt.Errorf("line %d: expected a list; put a value that starts with { in quotes", node.Line)
	}
	return node.Decode((*[]string)(l))
}
