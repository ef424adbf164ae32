package gate

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/internal/testredis"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/registry"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

// exampleSnapshot has the example config, with its quotas, boards and commands of every kind, and a clock that stands.
func exampleSnapshot(f *testing.F) *Snapshot {
	dir, err := filepath.Abs("../../../config")
	testredis.Must(f, err)
	example, err := os.ReadFile(filepath.Join(dir, "example.yaml"))
	testredis.Must(f, err)
	s, _ := newSnapshot(f, strings.ReplaceAll(string(example), " script: ", " script: "+dir+"/"))
	s.Clock = func([]byte) time.Time { return time.Unix(1_800_000_000, 0) }
	return s
}

// samples gives a fitting value for the arguments that 1 does not fit.
var samples = map[string]string{"ttl": "1s", "duration": "1s", "keep": "1d", "window": "day", "zone": "UTC"}

// ownUses returns uses of each own command, on a name of each kind: one without options, and one with each.
func ownUses(s *Snapshot) (uses []string) {
	for _, command := range s.Table.Commands() {
		names := map[string][]string{
			"quota": {"spins", "api", "api-month"}, "board": {"game", "speedrun:1", "season:1"},
		}[command.Group]
		for _, name := range append(names, "jobs:1") {
			required := command.Name + " " + name + sample(command.Args[1:])
			uses = append(uses, required)
			for _, arg := range command.Args {
				if arg.Optional {
					arg.Optional = false
					uses = append(uses, required+sample([]commands.Arg{arg}))
				}
			}
		}
	}
	return append(uses, "QUOTA.TAKE api a MEMBER m PLAN pro DETAIL ID r", "QUOTA.TAKE other a LIMIT 5 WINDOW week TZ Asia/Kolkata")
}

func sample(args []commands.Arg) string {
	var words []string
	for _, arg := range args {
		switch {
		case arg.Optional:
		case arg.Args != nil:
			words = append(words, arg.Token, sample(arg.Args))
		case arg.Type == "pure-token":
			words = append(words, arg.Token)
		default:
			words = append(words, arg.Token, cmp.Or(samples[arg.Name], "1"))
		}
	}
	return strings.Join(append([]string{""}, strings.Fields(strings.Join(words, " "))...), " ")
}

// admit keeps the empty arguments that two spaces make.
func admit(g *Gate, s *Snapshot, line string) (*Request, error) {
	r := &Request{Command: new(wire.Arena).Keep(resp.Command(strings.Split(line, " ")...))}
	return r, g.Admit(s, &Caller{Rules: s.Rules, History: new(policy.History)}, r)
}

func sent(r *Request) resp.Raw { return r.Plan.Call.AppendQueued(nil, false) }

func isOneReply(buf []byte) bool {
	reply, err := testredis.Parse(string(buf))
	return err == nil && len(reply.Raw) == len(buf)
}

var refusalWord = regexp.MustCompile(`^(ERR|POLICY|CROSSSLOT) [^\r\n]+$`)

func FuzzAdmit(f *testing.F) {
	s := exampleSnapshot(f)
	// A seed has several uses, which could disturb each other on one gate.
	for uses := range slices.Chunk(ownUses(s), 8) {
		f.Add(strings.Join(uses, ";"))
	}
	neighbours := []string{"QUOTA.TAKE api-month a COST 2", "COUNTER.INCR n BY 2 ID r", "BOARD.INCR game m 1"}
	var alone []resp.Raw
	for _, line := range neighbours {
		r, err := admit(new(Gate), s, line)
		testredis.Must(f, err)
		alone = append(alone, sent(r))
	}
	f.Fuzz(func(t *testing.T, lines string) {
		var g Gate
		for i, line := range strings.Split(lines, ";") {
			i %= len(neighbours)
			before, _ := admit(&g, s, neighbours[i])
			r, err := admit(&g, s, line)
			after, afterErr := admit(&g, s, neighbours[i])
			if afterErr != nil || !bytes.Equal(sent(before), alone[i]) || !bytes.Equal(sent(after), alone[i]) {
				t.Fatalf("%q changed the calls around it to %q and %q, %v", line, sent(before), sent(after), afterErr)
			}
			fresh, freshErr := admit(new(Gate), s, line)
			if fmt.Sprint(err) != fmt.Sprint(freshErr) || err == nil && !slices.EqualFunc(r.Plan.Keys, fresh.Plan.Keys, bytes.Equal) {
				t.Fatalf("%q gives %s, %v; but on a new gate %s, %v", line, r.Plan.Keys, err, fresh.Plan.Keys, freshErr)
			}
			switch {
			case r.Entry.Kind != registry.Own:
			case err == nil:
				expectOneCall(t, r)
			case !refusalWord.MatchString(err.Error()) || len(sent(r)) > 0:
				t.Fatalf("%q is refused with %q, and plans %q", line, err, sent(r))
			}
		}
	})
}

// expectOneCall checks that no argument breaks the call's frame, or moves a key of it to another slot.
func expectOneCall(t *testing.T, r *Request) {
	if !isOneReply(sent(r)) || !bytes.Equal(r.Frame, resp.Command(r.Args...)) {
		t.Fatalf("%q plans %q", r.Args, sent(r))
	}
	keys := slices.Clone(r.Plan.Keys)
	for cursor := resp.Cursor(r.Plan.Call.Keys.Buf); len(cursor) > 0; {
		keys = append(keys, cursor.Next().Text())
	}
	if keyslot.Stray(append(keys, r.Plan.Call.Key)) > 0 {
		t.Fatalf("%q has the keys %q", r.Args, keys)
	}
}

// FuzzOwnReplies gives the reader of each own command any reply. Its client must get exactly one, or it would lose step.
func FuzzOwnReplies(f *testing.F) {
	s := exampleSnapshot(f)
	uses := slices.DeleteFunc(ownUses(s), func(line string) bool {
		_, err := admit(new(Gate), s, line)
		return err != nil
	})
	for _, command := range s.Table.Commands() {
		if !slices.ContainsFunc(uses, func(line string) bool { return strings.HasPrefix(line, command.Name+" ") }) {
			f.Errorf("no use of %s is admitted; add what it needs to samples", command.Name)
		}
	}
	// The strings have no lengths, so that a changed seed is often still a reply.
	for i, seed := range []string{
		":1", "_", "*0", "-ERR", "*2;:1800000000;:5", "*4;:1;:10;+3;:500", "*4;:0;:0;*2;+m;+1.5;*1;_", "*1;*5;:0;:0;+m;,2;_",
		"*2;+HIDDEN;*1;*2;+m;,1", "+taken 2 ~api-user@1 - 20 3 9 api-month x 5 1 0", "*2;:1;+denied 2 spins 7 5 5 7",
	} {
		f.Add([]byte(strings.ReplaceAll(seed+";", ";", "\r\n")), uint8(i%3))
	}
	f.Fuzz(func(t *testing.T, reply []byte, nth uint8) {
		if !isOneReply(reply) {
			return
		}
		var g Gate
		for _, line := range uses {
			r, err := admit(&g, s, line)
			testredis.Must(t, err)
			if wait := r.Plan.Wait; wait != nil {
				if attempt := wait.Read(reply); attempt.Fence > 0 && !attempt.Won {
					t.Fatalf("%s reads %q as %+v", line, reply, attempt)
				}
			}
			c := &r.Plan.Call
			c.Outcome, c.Reply, c.Nth = call.Answered, reply, int(nth)
			var w resp.Writer
			r.Plan.Reply(&w)
			if !isOneReply(w.Buf) {
				t.Fatalf("%s makes %q of %q", line, w.Buf, reply)
			}
			g.Reset()
		}
	})
}
