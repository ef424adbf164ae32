package commands

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/scripts"
)

// maxCustomArgs keeps the place of the ID option within parser.seen.
const maxCustomArgs = 32

// custom is a command from the config.
type custom struct {
	script *scripts.Script
	params []param
	keys   []customKey
	// guards run before the script, in this order.
	guards []guard
}

// customKey is a key template cut at its placeholders: literals[0], then ids[0], literals[1] and so on.
type customKey struct {
	literals []string
	ids      []int
}

var (
	commandName = regexp.MustCompile(`^[A-Z][A-Z0-9_.-]{0,63}$`)
	placeholder = regexp.MustCompile(`<[^<>]*>`)
	hashTag     = regexp.MustCompile(`^[^{}]*(\{[^{}]+\})[^{}]*$`)
)

func (t *Table) declareCustom(cfg *config.Config) error {
	for _, written := range slices.Sorted(maps.Keys(cfg.Commands)) {
		declared := cfg.Commands[written]
		command, err := t.newCustom(strings.ToUpper(written), declared, cfg.Path(declared.Script))
		if err != nil {
			return fmt.Errorf("commands.%s (%s): %w", written, declared.Script, err)
		}
		t.displace(command.Name)
		t.add(command)
	}
	return nil
}

// displace removes a built-in command whose name the config has taken.
func (t *Table) displace(name string) {
	if at := slices.IndexFunc(t.commands, func(other *Command) bool { return other.Name == name }); at >= 0 {
		t.commands = slices.Delete(t.commands, at, at+1)
		t.warnings = append(t.warnings, "commands."+name+" hides the built-in command of that name; rename it to use both")
	}
}

func (t *Table) newCustom(name string, cfg config.Command, path string) (Command, error) {
	c := &custom{}
	command := Command{
		Name: name, Summary: cfg.Summary, Group: "custom", Writes: true, Custom: true, Unbounded: true, Budget: time.Duration(cfg.Budget), plan: c.plan,
	}
	switch {
	case !commandName.MatchString(name):
		return command, errors.New("a name has up to 64 letters, digits, '_', '.' and '-', and starts with a letter")
	case isReserved(name) || slices.ContainsFunc(t.commands, func(other *Command) bool { return other.Custom && other.Name == name }):
		return command, errors.New("that name is already a command")
	case len(cfg.Args) > maxCustomArgs:
		return command, fmt.Errorf("a command has at most %d args", maxCustomArgs)
	}
	for _, declared := range cfg.Args {
		next, err := newParam(declared)
		if err == nil && slices.ContainsFunc(c.params, func(other param) bool { return other.Name == declared.Name }) {
			err = errors.New("is declared twice")
		}
		if err != nil {
			return command, fmt.Errorf("arg %q %w", declared.Name, err)
		}
		c.params = append(c.params, next)
	}
	if err := c.parseKeys(cfg.Keys); err != nil {
		return command, err
	}
	command.keyTag = tagOf(cfg.Keys[0])
	if err := t.declareGuards(c, cfg); err != nil {
		return command, err
	}
	for _, param := range c.params {
		command.Args = append(command.Args, param.Arg)
	}
	command.Args = append(command.Args, requestID)
	t.warnOfManaged(name, cfg.Keys)
	source, flags, err := loadScript(path)
	if err != nil {
		return command, err
	}
	command.Writes = !slices.Contains(flags, noWrites)
	if !command.Writes && cfg.Takes != nil {
		return command, errors.New("the flag " + noWrites + " cannot go with takes, which writes the quota")
	}
	t.customTerms = append(t.customTerms, customTerms(name, cfg, source))
	c.script = scripts.Guarded(source, c.guardNames()...)
	return command, nil
}

func (t *Table) warnOfManaged(name string, templates []string) {
	for _, text := range templates {
		if _, managed := t.identify([]byte(placeholder.ReplaceAllString(text, "id"))); managed {
			t.warnings = append(t.warnings, fmt.Sprintf("commands.%s declares %q, a key that atomgate manages, so its script can change that "+
				"unnoticed; to charge a quota or check a lock, use the guard takes or holds", name, text))
		}
	}
}

func (c *custom) parseKeys(templates []string) error {
	if len(templates) == 0 {
		return errors.New("keys needs at least one template")
	}
	first := hashTag.FindStringSubmatch(templates[0])
	for _, text := range templates {
		tag := hashTag.FindStringSubmatch(text)
		switch {
		case strings.Contains(text, "#"):
			return fmt.Errorf("key %q must not hold #, which marks companion keys", text)
		case tag == nil && strings.ContainsAny(text, "{}"), text == "":
			return fmt.Errorf("key %q must be some text with at most one hash tag, such as {<player>}:wallet", text)
		case len(templates) > 1 && (tag == nil || tag[1] != first[1]):
			return fmt.Errorf("keys %q do not share one hash tag, so a cluster would keep them apart", templates)
		}
		key := customKey{literals: placeholder.Split(text, -1)}
		for _, hole := range placeholder.FindAllString(text, -1) {
			at := slices.IndexFunc(c.params, func(p param) bool { return "<"+p.Name+">" == hole && p.kind == "id" })
			if at < 0 {
				return fmt.Errorf("key %q uses %s, which is not an arg of type id", text, hole)
			}
			key.ids = append(key.ids, at)
		}
		c.keys = append(c.keys, key)
	}
	return nil
}

func loadScript(path string) (source string, flags []string, err error) {
	if path == "" {
		return "", nil, errors.New("script must name a Lua file")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", nil, err
	}
	source = strings.TrimPrefix(string(text), "\ufeff")
	flags, code, err := readFlags(source)
	if err != nil {
		return "", nil, err
	}
	return source, flags, checkSyntax(code)
}

func checkSyntax(source string) error {
	chunk, err := parse.Parse(strings.NewReader(source), "Lua")
	if err == nil {
		_, err = lua.Compile(chunk, "Lua")
	}
	if err != nil {
		return errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	return refuseGoto(source)
}

// refuseGoto finds the one construct that gopher-lua accepts and Redis's Lua 5.1 does not.
func refuseGoto(source string) error {
	scanner := parse.NewScanner(strings.NewReader(source), "Lua")
	lexer := &parse.Lexer{}
	for {
		token, err := scanner.Scan(lexer)
		if err != nil || token.Type == parse.EOF {
			return err
		}
		if token.Type == parse.TGoto || token.Type == parse.T2Colon {
			return fmt.Errorf("Lua line:%d: Redis runs Lua 5.1, which has no goto or labels", token.Pos.Line)
		}
	}
}

func (c *custom) plan(p *Planner, plan *Plan) {
	var argv, ids call.Bulks
	values := make([][]byte, len(c.params))
	for i := range c.params {
		values[i] = c.params[i].read(&p.parser)
		if c.params[i].kind == "id" {
			ids.Add(values[i])
		} else {
			argv.Add(values[i])
		}
	}
	id := p.onlyRequestID()
	if !p.command.Writes { // It could not write a receipt, and is safe to run again.
		id = nil
	}
	start := len(p.mainKeys)
	for _, key := range c.keys {
		filled := []byte(key.literals[0])
		for i, at := range key.ids {
			filled = template{after: key.literals[i+1]}.fill(filled, values[at])
		}
		if end := bytes.IndexByte(filled, '}'); end >= 0 && bytes.IndexByte(filled[end:], '#') >= 0 {
			p.reject("key", filled, "has # after its hash tag, which marks companion keys; use an id without #")
		}
		p.mainKey(template{}, filled)
	}
	own := p.mainKeys[start:]
	guardArgs := c.planGuards(p, plan, values)
	for _, key := range own {
		p.keys.Add(key)
	}
	p.receipt(own[0], id, slices.Concat([]byte(p.command.Name), ids.Buf, argv.Buf))
	p.args.Join(guardArgs)
	p.args.Join(argv)
	p.script(&plan.Call, c.script, call.Alone)
	plan.Call.UserScript = true
}
