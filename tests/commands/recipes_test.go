package commands_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

var (
	fenced     = regexp.MustCompile("(?s)```(yaml|recipe)\n(.*?)```")
	recipeLine = regexp.MustCompile(`^(\w)> *(.*?) *-> (.*)$`)
	clockLine  = regexp.MustCompile(`\(it is now (\S+)\)`)
	crashLine  = regexp.MustCompile(`^\((\w) crashes, and its ttl passes\)$`)
)

func TestRecipes(t *testing.T) {
	t.Parallel()
	sections := strings.Split(readFile(t, "../../docs/recipes.md"), "\n## ")[1:]
	if len(sections) < 6 {
		t.Fatalf("found %d recipes", len(sections))
	}
	for _, section := range sections {
		title, _, _ := strings.Cut(section, "\n")
		t.Run(title, func(t *testing.T) {
			blocks := map[string]string{}
			for _, block := range fenced.FindAllStringSubmatch(section, -1) {
				blocks[block[1]] = block[2]
			}
			k := newKitchen(t, blocks["yaml"], blocks["recipe"])
			for line := range strings.Lines(blocks["recipe"]) {
				k.step(strings.TrimSpace(line))
			}
		})
	}
}

// kitchen plays one recipe: on a real Redis, unless it needs a calendar.
type kitchen struct {
	t       *testing.T
	gate    *testgate.Gate
	clock   *stoppedClock
	clients map[string]*testredis.Client
}

func newKitchen(t *testing.T, yaml, recipe string) *kitchen {
	k := &kitchen{t: t, clients: map[string]*testredis.Client{}}
	start := clockLine.FindStringSubmatch(recipe)
	if start == nil {
		k.gate = startGate(t, stores["server"](t), yaml)
		return k
	}
	k.clock = &stoppedClock{Miniredis: miniredis.RunT(t)}
	k.clock.moveTo(t, start[1])
	k.gate = k.clock.start(t, yaml)
	return k
}

func (k *kitchen) step(line string) {
	if exchange := recipeLine.FindStringSubmatch(line); exchange != nil {
		k.exchange(exchange[1], exchange[2], exchange[3])
	} else if now := clockLine.FindStringSubmatch(line); now != nil {
		k.clock.moveTo(k.t, now[1])
	} else if crash := crashLine.FindStringSubmatch(line); crash != nil {
		k.crash(crash[1])
	} else if !strings.HasPrefix(line, "(") {
		k.t.Fatalf("cannot read %q", line)
	}
}

func (k *kitchen) exchange(name, command, want string) {
	if k.clients[name] == nil {
		k.clients[name] = k.gate.Dial(k.t)
	}
	c := k.clients[name]
	if command != "" {
		c.Send(words(command)...)
	}
	if want == "waits" {
		k.gate.Dial(k.t).Await(k.t, `["0" ["...#queue"]]`, "SCAN", "0", "MATCH", "*#queue", "COUNT", "1000")
		return
	}
	testredis.Play(k.t, func(...string) testredis.Reply { return c.Read() }, name+"> "+command+" => "+want)
}

func (k *kitchen) crash(name string) {
	k.clients[name].Close()
	delete(k.clients, name)
	testredis.Eventually(k.t, "the renewals to stop", func() bool { return k.gate.Metric(k.t, "atomgate_renewals") == 0 })
	c := k.gate.Dial(k.t)
	for _, key := range append(allKeys(c, "*:lock"), allKeys(c, "*#once")...) {
		c.Expect("1", "PEXPIRE", key, "1")
	}
}
