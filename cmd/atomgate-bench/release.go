package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/atomgate/atomgate/internal/launch"
)

// releaseBinary returns the file that --release names, or else builds that commit under dir.
func releaseBinary(name, dir string) (string, error) {
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
		return filepath.Abs(name)
	}
	build, err := launch.BuildRelease(name, dir)
	return build.Binary, err
}

// withReleaseSides returns sides with a twin after each of the sidecar's, which goes through the release.
func withReleaseSides(sides []side) []side {
	var all []side
	for _, sd := range sides {
		all = append(all, sd)
		if sd.via == sidecar {
			sd.name, sd.via = twinName(sd.name), release
			all = append(all, sd)
		}
	}
	return all
}

func twinName(side string) string { return release + strings.TrimPrefix(side, sidecar) }

// releaseRatios has the cells of one line for each side that ran beside its twin.
func releaseRatios(outcomes []outcome) [][]string {
	var lines [][]string
	for _, o := range outcomes {
		for _, r := range o.rows {
			speed := o.ratio(throughput, r.side, twinName(r.side))
			cpu := o.ratio(redisCPU, r.side, twinName(r.side))
			if !math.IsNaN(speed) {
				lines = append(lines, []string{o.name, r.side, figure("%.2fx", speed), figure("%.2fx", cpu)})
			}
		}
	}
	return lines
}
