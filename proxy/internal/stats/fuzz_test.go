package stats

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func FuzzInfo(f *testing.F) {
	f.Add("# Memory\r\nused_memory:1024\r\nused_memory_human:1K\r\nmaxmemory:0\r\n", "# Memory\r\nused_memory:0.5\r\n# Modules\r\nmodule:name=a\r\n")
	f.Add("# Keyspace\ndb0:keys=5,expires=1,avg_ttl=100\n# Server\ntcp_port:1\nhz:10", "# Keyspace\ndb0:keys=7,avg_ttl=\n# other\npeer:h:1\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		a, b := Parse(first), Parse(second)
		if again := Parse(written(a)); !reflect.DeepEqual(again, a) {
			t.Fatalf("%q reads back as %q", a, again)
		}
		joined, swapped := Join([]Report{a, b}), Join([]Report{b, a})
		for section, fields := range joined {
			given := namesOf(slices.Concat(a[section], b[section]))
			for _, field := range fields {
				if !slices.Contains(given, field.Name) || !sectionNamed(section).passes(field.Name) || strings.Contains(field.Value, "\n") {
					t.Fatalf("%q and %q give %q in %s", a, b, field, section)
				}
			}
		}
		if len(joined) != len(swapped) {
			t.Fatalf("the order of the masters makes %q of %q", swapped, joined)
		}
	})
}

func written(report Report) string {
	var info strings.Builder
	for section, fields := range report {
		info.WriteString("# " + section + "\r\n")
		for _, field := range fields {
			info.WriteString(field.Name + ":" + field.Value + "\r\n")
		}
	}
	return info.String()
}

func namesOf(fields []Field) []string {
	names, _ := group(fields)
	return names
}
