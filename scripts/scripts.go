// Package scripts holds the Lua that runs inside Redis.
//
// Each file is one operation, whether it serves one caller or many: it ends by
// handing its operation to serve (lib/serve.lua). A line "--include NAME" is
// replaced by lib/NAME.lua. A file's header numbers its keys and arguments, and
// the first lines of its operation name them.
package scripts

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"io/fs"
	"regexp"
	"strings"
	"sync"
)

//go:embed *.lua lib/*.lua lib/quota/*.lua
var files embed.FS

// Script is Lua text that is ready to send.
type Script struct {
	body, sha string
	alone     *Script
}

// Body returns the text.
func (s *Script) Body() string { return s.body }

// SHA returns the name by which Redis caches the text.
func (s *Script) SHA() string { return s.sha }

// Alone returns a cheaper script for a call that is alone, or nil for a team's. It takes that call's own
// keys and arguments, without serve's runs, and its reply is that call's.
func (s *Script) Alone() *Script { return s.alone }

// Builtin returns the script in the file name.lua. Its Alone is name_alone.lua, or else
// the same operation under lib/serve_alone.lua. It panics if there is no such file.
func Builtin(name string) *Script {
	script := newScript(assemble(name))
	if _, err := fs.Stat(files, name+"_alone.lua"); err == nil {
		script.alone = newScript(assemble(name + "_alone"))
	} else {
		script.alone = newScript(strings.Replace(script.body, assemble("lib/serve"), assemble("lib/serve_alone"), 1))
	}
	return script
}

// Custom makes a team's Lua into an operation. The text stays on its own
// lines, and sees nothing of the wrapper but KEYS and ARGV.
func Custom(source string) *Script { return Guarded(source) }

// Guarded is Custom behind guards, outermost first. The guard NAME is the file guard_NAME.lua.
// A first line of flags, which starts with #!, stays the first, and so holds for the whole.
func Guarded(source string, guards ...string) *Script {
	var body strings.Builder
	if strings.HasPrefix(source, "#!") {
		var flags string
		flags, source, _ = strings.Cut(source, "\n")
		body.WriteString(strings.TrimSpace(flags) + "\n")
	}
	body.WriteString("local function body(KEYS, ARGV, ...) " + source + "\nend\n" + assemble("lib/serve") + "local guards={}\n")
	for _, name := range guards {
		body.WriteString("guards[#guards+1]=(function()\n" + assemble("guard_"+name) + "end)()\n")
	}
	return newScript(body.String() + assemble("custom"))
}

func newScript(body string) *Script {
	sum := sha1.Sum([]byte(body))
	return &Script{body: body, sha: hex.EncodeToString(sum[:])}
}

// padded matches an operator with its spaces, or else what keeps its own: a string, which
// must not hold the quote that encloses it, or a digit before "..".
var padded = regexp.MustCompile(`('[^']*'|"[^"]*"|\d \.\.)| ?([=,+<>*/%]|~=|\.\.) ?`)

// assembled has each file's text by its name. Most libraries are in many scripts, and every reload asks for some.
var assembled sync.Map

func assemble(name string) string {
	text, known := assembled.Load(name)
	if !known {
		text, _ = assembled.LoadOrStore(name, compact(name))
	}
	return text.(string)
}

// compact drops comment lines, indentation and the spaces around the commonest
// operators, because Redis hashes the whole text each time that a call carries it.
func compact(name string) string {
	source, err := files.ReadFile(name + ".lua")
	if err != nil {
		panic(err)
	}
	var body strings.Builder
	for line := range strings.Lines(string(source)) {
		line = strings.TrimSpace(line)
		if library, ok := strings.CutPrefix(line, "--include "); ok {
			body.WriteString(assemble("lib/" + library))
		} else if line != "" && !strings.HasPrefix(line, "--") {
			body.WriteString(padded.ReplaceAllString(line, "$1$2") + "\n")
		}
	}
	return body.String()
}
