package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// settingsOf lists the keys under a type, as the reference page spells them.
func settingsOf(kind reflect.Type, key string) []string {
	switch {
	case kind.Kind() == reflect.Pointer:
		return settingsOf(kind.Elem(), key)
	case kind.Kind() == reflect.Map:
		return settingsOf(kind.Elem(), key+".NAME")
	case kind.Kind() == reflect.Slice && kind != reflect.TypeFor[List]():
		return settingsOf(kind.Elem(), key+"[]")
	case kind.Kind() != reflect.Struct || kind == reflect.TypeFor[Window]():
		return []string{key[1:]}
	}
	var all []string
	for field := range kind.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "-" {
			all = append(all, settingsOf(field.Type, key+"."+name)...)
		}
	}
	return all
}

func TestReferencePageHasEveryKeyAndItsDefault(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `([a-z][a-zA-Z0-9_.\\[\\]]*)` \\| (?:`([^`]*)` \\|)?")
	documented := map[string]string{}
	for _, row := range rows.FindAllStringSubmatch(readText(t, "../docs/configuration.md"), -1) {
		documented[row[1]] = row[2]
	}
	keys := settingsOf(reflect.TypeFor[Config](), "")
	slices.Sort(keys)
	expectEqual(t, "the page's keys", strings.Join(slices.Sorted(maps.Keys(documented)), " "), strings.Join(keys, " "))

	flag := Source{Upstream: Embedded}
	want := mustLoad(t, "", flag)
	for key, value := range documented {
		if value != "" && !strings.Contains(key, "NAME") && !strings.Contains(key, "[]") {
			if value != "false" {
				value = "'" + value + "'"
			}
			text := strings.ReplaceAll(key, ".", ": {") + ": " + value + strings.Repeat("}", strings.Count(key, "."))
			expectSame(t, text, mustLoad(t, text, flag), want)
		}
	}
}
