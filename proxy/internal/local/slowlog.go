package local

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
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/session"
)

const (
	slowerThan = "slowlog-log-slower-than"
	maxLen     = "slowlog-max-len"
)

func slowlog(c *session.Session, r *gate.Request) error {
	w, args := &c.Out.Writer, r.Args
	log := &c.Services.Budget.Log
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

// namesSlowlog reports whether a CONFIG command is about the slow log, which is the sidecar's own.
func namesSlowlog(args [][]byte) bool {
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

func configSlowlog(c *session.Session, r *gate.Request) error {
	w, args := &c.Out.Writer, r.Args
	log := &c.Services.Budget.Log
	values := map[string]int64{slowerThan: log.Threshold().Microseconds(), maxLen: int64(log.MaxLen())}
	mixed := errs.Unsupported("the slowlog-* settings are the sidecar's own; name others in a separate CONFIG command",
		"name the slowlog-* settings in a CONFIG command of their own")
	if catalog.Is(args[1], "GET") {
		found := map[string]bool{}
		for _, pattern := range args[2:] {
			if !namesSlowlog([][]byte{nil, args[1], pattern}) {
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
		name := strings.ToLower(string(args[i]))
		low, high := int64(-1), int64(math.MaxInt64/time.Microsecond)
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
