package stats

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/internal/glob"
)

// A rule makes one value of those that the masters gave for a field, or "" if no one value would be true.
type rule func(values []string) string

// rules are tried in order. A field that has none is left out, since a figure of unknown meaning may not add up.
var rules = []struct {
	fields []string
	join   rule
}{
	{strings.Fields(`db[0-9]* cmdstat_* errorstat_*`), joinParts},
	{strings.Fields(`latest_fork_usec client_recent_max_* *_ms_max *_in_progress *_running *_scheduled async_loading rdb_*_time_sec aof_*_time_sec`), greatest},
	{strings.Fields(`rdb_last_save_time aof_enabled connected_slaves min_slaves_good_slaves`), least},
	{strings.Fields(`*_status`), worst},
	{strings.Fields(`maxmemory`), sumOfLimits},
	// Peaks come at different times, and masters may share a machine.
	{strings.Fields(`*_peak* *_perc *_ratio *_human total_system_memory instantaneous_eventloop_duration_usec`), leftOut},
	{strings.Fields(`server_name valkey_* redis_git_* redis_build_id os arch_bits multiplexing_api gcc_version hz configured_hz mem_allocator`), agreed},
	{strings.Fields(`*_clients clients_in_timeout_table used_memory* used_cpu_* allocator_* mem_* number_of_cached_scripts lazyfree*
		total_* instantaneous_* rejected_connections sync_* expire* evicted_* keyspace_* active_defrag_* tracking_total_keys tracking_total_items
		pubsubshard_channels *_disconnections acl_access_denied_* unexpected_error_replies io_threaded_* slowlog_commands_count
		rdb_changes_since_last_save rdb_saves aof_rewrites aof_*_size`), sum},
}

// Join makes one report of those of all masters.
func Join(masters []Report) Report {
	if len(masters) == 1 {
		return masters[0]
	}
	joined := Report{}
	for _, section := range Sections {
		var fields []Field
		var present bool
		for _, report := range masters {
			own, has := report[section.Name]
			fields = append(fields, own...)
			present = present || has
		}
		if present {
			joined[section.Name] = joinSection(fields, len(masters))
		}
	}
	return joined
}

func joinSection(fields []Field, masters int) (joined []Field) {
	names, values := group(fields)
	for _, name := range names {
		if name == "module" {
			joined = append(joined, commonModules(values[name], masters)...)
			continue
		}
		value := ruleOf(name)(values[name])
		if value == "" {
			continue
		}
		joined = append(joined, Field{name, value})
		if values[name+"_human"] != nil {
			joined = append(joined, Field{name + "_human", human(number(value))})
		}
	}
	return joined
}

// group lists the names in the order they first appear, with the values of each.
func group(fields []Field) (names []string, values map[string][]string) {
	values = map[string][]string{}
	for _, field := range fields {
		if values[field.Name] == nil {
			names = append(names, field.Name)
		}
		values[field.Name] = append(values[field.Name], field.Value)
	}
	return names, values
}

func ruleOf(name string) rule {
	text := []byte(name)
	for _, r := range rules {
		if glob.MatchAny(r.fields, text) {
			return r.join
		}
	}
	return leftOut
}

// commonModules keeps the modules that every master has.
func commonModules(lines []string, masters int) (common []Field) {
	count := map[string]int{}
	for _, line := range lines {
		count[line]++
		if count[line] == masters {
			common = append(common, Field{"module", line})
		}
	}
	return common
}

func leftOut([]string) string { return "" }

func agreed(values []string) string {
	if slices.Min(values) != slices.Max(values) {
		return ""
	}
	return values[0]
}

func worst(values []string) string {
	at := slices.IndexFunc(values, func(status string) bool { return status != "ok" })
	return values[max(at, 0)]
}

func number(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64)
	return n
}

func byNumber(a, b string) int        { return cmp.Compare(number(a), number(b)) }
func greatest(values []string) string { return slices.MaxFunc(values, byNumber) }
func least(values []string) string    { return slices.MinFunc(values, byNumber) }

// sumOfLimits knows that 0 is no limit.
func sumOfLimits(values []string) string {
	if slices.Contains(values, "0") {
		return "0"
	}
	return sum(values)
}

// sum is exact for integers, and keeps the decimals of other numbers.
func sum(values []string) string {
	var integers int64
	var others float64
	var decimals int
	for _, value := range values {
		if n, err := strconv.ParseInt(value, 10, 64); err == nil {
			integers += n
			continue
		}
		n, err := strconv.ParseFloat(value, 64)
		if err != nil {
			return ""
		}
		others += n
		_, fraction, _ := strings.Cut(value, ".")
		decimals = max(decimals, len(fraction), 1)
	}
	if decimals == 0 {
		return strconv.FormatInt(integers, 10)
	}
	return strconv.FormatFloat(float64(integers)+others, 'f', decimals, 64)
}

// joinParts joins values such as "keys=3,expires=1,avg_ttl=500".
func joinParts(lines []string) string {
	var parts []Field
	for _, line := range lines {
		for part := range strings.SplitSeq(line, ",") {
			name, value, _ := strings.Cut(part, "=")
			parts = append(parts, Field{name, value})
		}
	}
	names, values := group(parts)
	joined := make([]string, len(names))
	for i, name := range names {
		var value string
		switch {
		case name == "avg_ttl":
			value = fmt.Sprintf("%.0f", mean(values[name], values["expires"]))
		case name == "usec_per_call":
			value = fmt.Sprintf("%.2f", number(sum(values["usec"]))/max(number(sum(values["calls"])), 1))
		case strings.HasSuffix(name, "_max"):
			value = greatest(values[name])
		default:
			value = sum(values[name])
		}
		joined[i] = name + "=" + value
	}
	return strings.Join(joined, ",")
}

func mean(values, weights []string) float64 {
	var total float64
	for i := range min(len(values), len(weights)) {
		total += number(values[i]) * number(weights[i])
	}
	return total / max(number(sum(weights)), 1)
}

// human writes a size as Redis does.
func human(bytes float64) string {
	text := fmt.Sprintf("%.0fB", bytes)
	for _, unit := range "KMGTP" {
		if bytes < 1024 {
			break
		}
		bytes /= 1024
		text = fmt.Sprintf("%.2f%c", bytes, unit)
	}
	return text
}
