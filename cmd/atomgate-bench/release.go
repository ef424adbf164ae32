package main

import (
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
			sd.name, sd.via = twinName(sd.name, release), release
			all = append(all, sd)
		}
	}
	return all
}

// twinName returns the name of the side that does the job of one of the sidecar's in another way.
func twinName(side, way string) string { return way + strings.TrimPrefix(side, sidecar) }
