package compat

import (
	"maps"
	"strings"
	"testing"
)

// feature is a part of the product that came with one release: its cases for commonChecks, and any checks of its own.
type feature struct {
	// declared is the config that the cases need, and declaredWithTags what an untagged layout would refuse of it.
	declared, declaredWithTags sections
	// records and keepers are stored by one version and opened by the other.
	records map[string]record
	keepers map[string]keeper
	// resent, raced and holds go through both versions at once.
	resent []resend
	raced  []race
	holds  []hold
	// probes must get the same replies from both versions, under the configs that the release shipped.
	probes []string
	// tour is a dialogue that draws the feature's error words, and uses its metrics.
	tour string

	checks checks
	// checksWithout run in place of all the above on a release that is too old to have the feature.
	checksWithout checks
}

type checks map[string]func(versions, *testing.T)

func (f *feature) add(others ...feature) {
	for _, other := range others {
		f.declared = f.declared.with(other.declared)
		f.declaredWithTags = f.declaredWithTags.with(other.declaredWithTags)
		f.records = union(f.records, other.records)
		f.keepers = union(f.keepers, other.keepers)
		f.resent = append(f.resent, other.resent...)
		f.raced = append(f.raced, other.raced...)
		f.holds = append(f.holds, other.holds...)
		f.probes = append(f.probes, other.probes...)
		f.tour += other.tour
		f.checks = union(f.checks, other.checks)
	}
}

func (f *feature) lack(others ...feature) {
	for _, other := range others {
		f.checks = union(f.checks, other.checksWithout)
	}
}

func (f *feature) config() sections { return f.declared.with(f.declaredWithTags) }

func union[M ~map[string]V, V any](a, b M) M {
	both := M{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

// sections holds the YAML under each top-level key of a config.
type sections map[string]string

func (s sections) with(more sections) sections {
	both := union(s, nil)
	for key, text := range more {
		both[key] += text
	}
	return both
}

func (s sections) yaml() string {
	var text strings.Builder
	for key, section := range s {
		text.WriteString(key + ": " + section + "\n")
	}
	return patient + inMiddayZone(text.String())
}
