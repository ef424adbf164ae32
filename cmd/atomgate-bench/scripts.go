package main

import (
	"crypto/sha1"
	_ "embed"
	"fmt"
)

var (
	//go:embed lua/spin.lua
	spinScript string
	//go:embed lua/spin_id.lua
	spinIDScript string
	//go:embed lua/quota.lua
	quotaScript string
	//go:embed lua/sliding.lua
	slidingScript string
	//go:embed lua/bucket.lua
	bucketScript string
	//go:embed lua/shadow.lua
	shadowScript string
	//go:embed lua/counter.lua
	counterScript string
	//go:embed lua/acquire.lua
	acquireScript string
	//go:embed lua/release.lua
	releaseScript string

	//go:embed lua/fill_keys.lua
	fillKeysScript string
	//go:embed lua/fill_board.lua
	fillBoardScript string
	//go:embed lua/fill_ties.lua
	fillTiesScript string
	//go:embed lua/fill_list.lua
	fillListScript string
	//go:embed lua/sum_field.lua
	sumFieldScript string
	//go:embed lua/tally.lua
	tallyScript string
)

// clientScripts are what an application would run if it had no sidecar.
func clientScripts() []string {
	return []string{spinScript, spinIDScript, quotaScript, slidingScript, bucketScript, shadowScript, counterScript, acquireScript, releaseScript}
}

// evalsha returns the command that calls script. The rest begins with the number of keys.
func evalsha(script, rest string) string {
	return fmt.Sprintf("EVALSHA %x %s", sha1.Sum([]byte(script)), rest)
}
