// Package stats reads the INFO of the upstream's masters, and makes of it the INFO of one server.
package stats

import (
	"slices"
	"strings"

	"github.com/atomgate/atomgate/internal/glob"
)

// Field is one line of INFO.
type Field struct{ Name, Value string }

// Report is the fields of each section, by its name as INFO spells it.
type Report map[string][]Field

// Section says what is passed on of one section of Redis's.
type Section struct {
	Name string
	// Extra sections are shown only when they are asked for.
	Extra bool
	// only, if set, has the globs of the fields that are passed on. Other fields of such a section may hold an address.
	only []string
}

// Sections are in Redis's order. Those that it lacks, such as a module's, may hold anything, and are not passed on.
var Sections = []Section{
	{Name: "Server", only: strings.Fields(`server_name valkey_version valkey_release_stage redis_git_* redis_build_id os arch_bits
		multiplexing_api gcc_version run_id server_time_usec hz configured_hz lru_clock io_threads_active`)},
	{Name: "Clients"},
	{Name: "Memory"},
	{Name: "Persistence"},
	{Name: "Threads"},
	{Name: "Stats"},
	{Name: "Replication", only: strings.Fields(`connected_slaves min_slaves_good_slaves master_failover_state master_repl* second_repl_offset repl_backlog_*`)},
	{Name: "CPU"},
	{Name: "Modules", only: []string{"module"}},
	{Name: "Commandstats", Extra: true},
	{Name: "Errorstats"},
	{Name: "Latencystats", Extra: true},
	{Name: "Keyspace"},
	{Name: "Keysizes"},
}

func (s *Section) passes(field string) bool {
	return s.only == nil || glob.MatchAny(s.only, []byte(field))
}

// Parse reads the INFO of one master, and keeps what may be passed on.
func Parse(info string) Report {
	report := Report{}
	var section *Section
	for line := range strings.Lines(info) {
		line = strings.TrimRight(line, "\r\n")
		if title, ok := strings.CutPrefix(line, "# "); ok {
			section = sectionNamed(title)
			if section != nil {
				report[section.Name] = nil
			}
			continue
		}
		name, value, ok := strings.Cut(line, ":")
		if ok && section != nil && section.passes(name) {
			report[section.Name] = append(report[section.Name], Field{name, value})
		}
	}
	return report
}

func sectionNamed(name string) *Section {
	if at := slices.IndexFunc(Sections, func(s Section) bool { return s.Name == name }); at >= 0 {
		return &Sections[at]
	}
	return nil
}
