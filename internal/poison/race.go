//go:build race

package poison

const raceDetector = true
