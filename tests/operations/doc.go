// Package operations tests what an operator meets: the binary's flags, signals
// and exit codes, the demo, metrics, health checks, reload, drain and the status page.
package operations
