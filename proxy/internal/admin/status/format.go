package status

import (
	"fmt"
	"html/template"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/finding"
)

var formats = template.FuncMap{
	"style":   func() template.CSS { return template.CSS(style) },
	"script":  func() template.JS { return template.JS(script) },
	"ms":      func(d time.Duration) string { return figure(d.Seconds() * 1000) },
	"bytes":   size[int64],
	"memory":  size[uint64],
	"number":  grouped[int64],
	"tally":   grouped[uint64],
	"total":   grouped[int],
	"figure":  figure,
	"span":    span,
	"ago":     ago,
	"shown":   shown,
	"typed":   typed,
	"mask":    finding.Mask,
	"command": command,
	"cli":     redisCLI,
	"some":    some,
}

type integer interface{ int | int64 | uint64 }

// grouped puts commas in a count.
func grouped[T integer](n T) string {
	digits := fmt.Sprint(n)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func count(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

// figure has two or three digits that matter.
func figure(n float64) string {
	switch {
	case n >= 100 || n == 0:
		return grouped(int64(n + 0.5))
	case n >= 1:
		return fmt.Sprintf("%.1f", n)
	}
	return strconv.FormatFloat(n, 'g', 2, 64)
}

func size[T integer](bytes T) string {
	n, units := float64(bytes)/1024, []string{"KiB", "MiB", "GiB"}
	for ; n >= 1024 && len(units) > 1; units = units[1:] {
		n /= 1024
	}
	return figure(n) + " " + units[0]
}

// span words a time in one unit.
func span(d time.Duration) string {
	switch {
	case d < 100*time.Second:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 100*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/(24*time.Hour))
}

func ago(d time.Duration) string {
	if d < time.Second {
		return "now"
	}
	return span(d) + " ago"
}

// some lists a few names, and counts the rest.
func some(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// typed quotes a word as one would type it, so that the id "a b" does not read as two.
func typed(word string) string {
	if quoted := strconv.Quote(word); word == "" || strings.ContainsAny(quoted, ` \`) {
		return quoted
	}
	return word
}

// shown is for a word of a client's, which may hold a secret.
func shown(word string) string { return typed(finding.Mask(word)) }

// command shows one of the slow log. Its name is no secret, nor is the hash of its script.
func command(args []string) string {
	words := slices.Clone(args)
	for i, arg := range args {
		if i == 0 || (i == 1 && strings.HasPrefix(strings.ToUpper(args[0]), "EVALSHA")) {
			words[i] = typed(arg)
		} else {
			words[i] = shown(arg)
		}
	}
	return strings.Join(words, " ")
}

// redisCLI is the command that connects to an address from this host.
func redisCLI(addr string, overTLS bool) string {
	host, port, err := net.SplitHostPort(addr)
	if path, isSocket := strings.CutPrefix(addr, "unix:"); isSocket || err != nil {
		return "redis-cli -s " + path
	}
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	line := "redis-cli -h " + host + " -p " + port
	if overTLS {
		line += " --tls"
	}
	return line
}
