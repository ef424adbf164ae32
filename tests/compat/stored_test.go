package compat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

const untaggedLayout = `keys:
  layout: {spins: "spins:<id>", quota: "quota:<name>:<id>", counter: "counter:<id>", board: "board:<id>", lock: "lock:<id>"}
`

// record is what one version stores, and how another must find it.
type record struct {
	// Both are dialogues. The writes that have an ID are also resent before read, and must get their first replies.
	write, read string
	// Only keys that share a hash tag can be joined or guarded.
	needsTags bool
	// A refunded ID cannot be resent.
	refunded bool
}

// A keeper stores something through a client, and returns the check of it through another.
type keeper func(t *testing.T, writer *testredis.Client) reading

type reading func(reader *testredis.Client)

// stored has one version write and end, and the other open what it left.
func (v versions) stored(t *testing.T) {
	for layout, yaml := range map[string]string{"tagged": v.config().yaml(), "untagged": v.declared.yaml() + untaggedLayout} {
		keepers := maps.Clone(v.keepers)
		for name, r := range v.records {
			if layout == "tagged" || !r.needsTags {
				keepers[name] = r.keep
			}
		}
		parallel(t, layout, func(t *testing.T) {
			v.bothWays(t, func(t *testing.T, first, second launch.Build) {
				redis := testredis.Server(t)
				config := configFile(t, yaml)
				writer := serve(t, first, redis.URL(), config)
				readings := make(map[string]reading)
				for name, keep := range keepers {
					readings[name] = keep(t, testredis.Dial(t, writer.Addr()))
				}
				writer.Stop()

				reader := serve(t, second, redis.URL(), config)
				for _, name := range slices.Sorted(maps.Keys(readings)) {
					t.Run(name, func(t *testing.T) { readings[name](testredis.Dial(t, reader.Addr())) })
				}
			})
		})
	}
}

func (r record) keep(t *testing.T, writer *testredis.Client) reading {
	var resends strings.Builder
	testredis.Play(t, func(args ...string) testredis.Reply {
		reply := writer.Do(args...)
		if slices.Contains(args, "ID") && !r.refunded {
			fmt.Fprintln(&resends, strings.Join(args, " "), "=>", reply)
		}
		return reply
	}, inMiddayZone(r.write))
	return func(reader *testredis.Client) { reader.Play(resends.String() + inMiddayZone(r.read)) }
}
