package units

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxPorts is more than the masters of nearly any cluster, and leaves file descriptors for clients.
const maxPorts = 512

// Ports is a range of TCP ports.
type Ports struct{ First, Count int }

// Has reports whether a port is in the range.
func (p Ports) Has(port int) bool { return port >= p.First && port < p.First+p.Count }

// ParsePorts reads a range such as 7001-7016, or one port. An empty text has none.
func ParsePorts(text string) (Ports, error) {
	if text == "" {
		return Ports{}, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, badFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, badLast := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	switch {
	case badFirst != nil, badLast != nil, first == 0, last < first:
		return Ports{}, errors.New("must be a range of ports from 1 to 65535, such as 7001-7016")
	case last-first >= maxPorts:
		return Ports{}, fmt.Errorf("must have at most %d ports", maxPorts)
	}
	return Ports{int(first), int(last-first) + 1}, nil
}
