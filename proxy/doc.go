// Package proxy is the sidecar: it starts, listens, reloads and drains. The work on
// requests is in its internal packages; docs/architecture.md draws their way.
package proxy
