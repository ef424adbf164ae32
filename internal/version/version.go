// Package version says which build this is.
package version

import "runtime/debug"

// release is set by the linker in make dist.
var release string

// String returns the release, or else what Go recorded at build time.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
