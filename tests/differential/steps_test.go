package differential

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
)

// The sizes of values, in bytes.
const (
	small  = 40
	medium = 4 << 10
	large  = 256 << 10
	huge   = 3 << 20 // above both of Redis's limits

	listLength = 200
)

// step is a command, and its reply in either protocol.
type step struct {
	args []string
	want reply
}

var ok = status("OK")

// noise is where all values are cut from. It has every byte, line ends included.
var noise = sync.OnceValue(func() string {
	text := make([]byte, 2*huge)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text)
	return string(text)
})

func value(random *rand.Rand, size int) string { return noise()[random.IntN(huge):][:size] }

// The stock is a string of each size and a list, which all clients read and none writes.
func stockKey(size int) string { return "stock:" + strconv.Itoa(size) }

func stockValue(size int) string { return noise()[size:][:size] }

func stockElement(i int) string { return noise()[i:][:large/listLength] }

func stockCommands() [][]string {
	fill := []string{"RPUSH", "stock:list"}
	for i := range listLength {
		fill = append(fill, stockElement(i))
	}
	commands := [][]string{fill}
	for _, size := range []int{small, medium, large, huge} {
		commands = append(commands, []string{"SET", stockKey(size), stockValue(size)})
	}
	return commands
}

func getStock(size int) step { return step{[]string{"GET", stockKey(size)}, bulk(stockValue(size))} }

// model makes steps on the keys of one turn, and follows what they do to those.
type model struct {
	random  *rand.Rand
	name    string
	sidecar bool

	stored         string
	plain, counted int
}

func (c *client) newModel() *model {
	return &model{random: c.random, name: c.name(), sidecar: c.sidecar}
}

func (m *model) key(suffix string) string { return "{" + m.name + "}:" + suffix }

func (m *model) incr() step {
	m.plain++
	return step{[]string{"INCR", m.key("plain")}, integer(m.plain)}
}

// count is an own command that runs a script, or what an application has in its place.
func (m *model) count() step {
	m.counted++
	if m.sidecar {
		return step{[]string{"COUNTER.INCR", m.name}, integer(m.counted)}
	}
	return step{[]string{"INCR", m.key("counter")}, integer(m.counted)}
}

func (m *model) set(size int) step {
	m.stored = value(m.random, size)
	return step{[]string{"SET", m.key("value"), m.stored}, ok}
}

// draw makes a random step. A value in its request or its reply has at most most bytes.
func (m *model) draw(most int) step {
	size := pick(m.random, small, small, small, medium, medium, large)
	if m.random.IntN(32) == 0 {
		size = huge
	}
	size = min(size, most)
	switch m.random.IntN(9) {
	case 0:
		return m.incr()
	case 1:
		return m.count()
	case 2:
		return m.set(size)
	case 3:
		if m.stored == "" || len(m.stored) > most {
			return m.set(size)
		}
		return step{[]string{"GET", m.key("value")}, bulk(m.stored)}
	case 4:
		if m.stored == "" || len(m.stored) > most {
			return m.set(size)
		}
		old := m.stored
		return step{append(m.set(size).args, "GET"), bulk(old)}
	case 5:
		return step{[]string{"EVAL", "return redis.call('GET', KEYS[1])", "1", stockKey(size)}, bulk(stockValue(size))}
	case 6:
		elements := make([]reply, max(1, min(size, large)*listLength/large))
		for i := range elements {
			elements[i] = bulk(stockElement(i))
		}
		return step{[]string{"LRANGE", "stock:list", "0", fmt.Sprint(len(elements) - 1)}, array(elements...)}
	case 7:
		return step{[]string{"MGET", stockKey(small), stockKey(size)}, array(bulk(stockValue(small)), bulk(stockValue(size)))}
	default:
		return getStock(size)
	}
}

// several makes up to count steps. Once they weigh allowance bytes, the rest are small.
func (m *model) several(count, allowance, most int) []step {
	steps := make([]step, 1+m.random.IntN(count))
	for i := range steps {
		if allowance <= 0 {
			most = small
		}
		steps[i] = m.draw(most)
		allowance -= steps[i].want.size()
		for _, arg := range steps[i].args {
			allowance -= len(arg)
		}
	}
	return steps
}
