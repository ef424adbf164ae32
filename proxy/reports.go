package proxy

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/glob"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
)

const (
	slowerThan = "slowlog-log-slower-than"
	maxLen     = "slowlog-max-len"
)

func (c *client) slowlog(w *resp.Writer, args [][]byte) error {
	log := &c.server.budget.Log
	switch sub := strings.ToUpper(string(args[1])); {
	case sub == "LEN" && len(args) == 2:
		w.Int(int64(len(log.Entries())))
	case sub == "RESET" && len(args) == 2:
		log.Reset()
		w.Raw(resp.OK)
	case sub == "HELP":
		w.Strings("SLOWLOG GET [count] | LEN | RESET: the calls that were slow inside Redis, as this sidecar timed them.")
	case sub == "GET" && len(args) <= 3:
		count, ok := int64(10), true
		if len(args) == 3 {
			count, ok = resp.ParseInt(args[2])
		}
		if !ok || count < -1 {
			return errs.Bad("count should be greater than or equal to -1")
		}
		entries := log.Entries()
		if count >= 0 {
			entries = entries[:min(int64(len(entries)), count)]
		}
		w.Array(len(entries))
		for _, entry := range entries {
			w.Array(6)
			w.Int(entry.ID)
			w.Int(entry.At.Unix())
			w.Int(entry.Took.Microseconds())
			w.Strings(entry.Args...)
			w.String(entry.Addr)
			w.String(entry.Name)
		}
	case sub == "GET" || sub == "LEN" || sub == "RESET":
		return errs.Arity("slowlog|" + sub)
	default:
		return errs.UnknownSubcommand("SLOWLOG", args[1])
	}
	return nil
}

// onSlowlog reports whether a CONFIG command is about the slow log, which is the sidecar's own.
func onSlowlog(args [][]byte) bool {
	step := 1
	if len(args) > 2 && catalog.Is(args[1], "SET") {
		step = 2
	} else if len(args) < 3 || !catalog.Is(args[1], "GET") {
		return false
	}
	for i := 2; i < len(args); i += step {
		if len(args[i]) >= len("slowlog") && catalog.Is(args[i][:len("slowlog")], "slowlog") {
			return true
		}
	}
	return false
}

func (c *client) configSlowlog(w *resp.Writer, args [][]byte) error {
	log := &c.server.budget.Log
	values := map[string]int64{slowerThan: log.Threshold().Microseconds(), maxLen: int64(log.MaxLen())}
	mixed := errs.Bad("the slowlog-* settings are the sidecar's own; name others in a separate CONFIG command")
	if catalog.Is(args[1], "GET") {
		found := map[string]bool{}
		for _, pattern := range args[2:] {
			if !onSlowlog([][]byte{nil, args[1], pattern}) {
				return mixed
			}
			for name := range values {
				if glob.Match(strings.ToLower(string(pattern)), []byte(name)) {
					found[name] = true
				}
			}
		}
		w.Map(len(found))
		for _, name := range slices.Sorted(maps.Keys(found)) {
			w.String(name)
			w.String(strconv.FormatInt(values[name], 10))
		}
		return nil
	}
	if len(args)%2 != 0 {
		return errs.Arity("config|set")
	}
	for i := 2; i < len(args); i += 2 {
		name, low, high := strings.ToLower(string(args[i])), int64(-1), int64(math.MaxInt64/time.Microsecond)
		if name == maxLen {
			low, high = 0, config.MaxLogLen
		} else if name != slowerThan {
			return mixed
		}
		n, ok := resp.ParseInt(args[i+1])
		if !ok || n < low || n > high {
			return errs.Bad(fmt.Sprintf("%s must be an integer from %d to %d", name, low, high))
		}
		values[name] = n
	}
	log.SetThreshold(time.Duration(values[slowerThan]) * time.Microsecond)
	log.SetMaxLen(int(values[maxLen]))
	w.Raw(resp.OK)
	return nil
}

func writeText(w *resp.Writer, name, value string) {
	w.String(name)
	w.String(value)
}

func writeInt(w *resp.Writer, name string, value int64) {
	w.String(name)
	w.Int(value)
}

func (c *client) gateReport(w *resp.Writer, _ [][]byte) error {
	findings := c.server.report.Findings()
	w.Array(len(findings))
	for _, finding := range findings {
		w.Map(6)
		writeText(w, "rule", finding.Rule)
		writeText(w, "command", finding.Command)
		writeText(w, "keys", finding.Shape)
		writeText(w, "who", finding.Who)
		writeInt(w, "count", finding.Count)
		writeText(w, "fix", finding.Fix)
	}
	return nil
}

func (c *client) gateScripts(w *resp.Writer, _ [][]byte) error {
	c.tally.flush(c.server.metrics)
	scripts := c.server.budget.Summaries()
	w.Array(len(scripts))
	for _, script := range scripts {
		w.Map(8)
		writeText(w, "script", script.Name)
		writeText(w, "origin", string(script.Origin))
		writeInt(w, "calls", script.Calls)
		writeInt(w, "mean_us", script.Mean.Microseconds())
		writeInt(w, "worst_us", script.Worst.Microseconds())
		writeInt(w, "budget_us", script.Limit.Microseconds())
		writeInt(w, "overruns", script.Overruns)
		writeText(w, "state", script.State)
	}
	return nil
}
