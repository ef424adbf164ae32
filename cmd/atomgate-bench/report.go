package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/atomgate/atomgate/internal/launch"
)

// setting describes the machine and programs that the figures belong to.
func (b *bench) setting() (string, error) {
	server, err := launch.Binary()
	if err != nil {
		return "", err
	}
	parts := []string{fmt.Sprintf("%d cores of %s, %s/%s", runtime.NumCPU(),
		cmp.Or(procField("/proc/cpuinfo", "model name"), "an unnamed processor"), runtime.GOOS, runtime.GOARCH)}
	for _, program := range []string{server, b.generator, b.twemproxy} {
		if program == "" {
			continue
		}
		output, err := exec.Command(program, "--version").CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("%s --version: %w", program, err)
		}
		version, _, _ := strings.Cut(string(output), "\n")
		version, _, _ = strings.Cut(version, " sha=")
		parts = append(parts, strings.TrimPrefix(version, "This is "))
	}
	if b.Release != "" {
		parts = append(parts, "release "+b.Release)
	}
	// The sidecar inherits these, and they move its figures.
	for _, name := range []string{"GOMAXPROCS", "GOGC", "GOMEMLIMIT"} {
		if value := os.Getenv(name); value != "" {
			parts = append(parts, name+"="+value)
		}
	}
	return fmt.Sprintf("%s. Medians of %d interleaved runs, with the stored data checked after each.", strings.Join(parts, "; "), b.Runs), nil
}

func report(setting string, outcomes []outcome) string {
	var ratios, sides, readings [][]string
	for _, o := range outcomes {
		ratios = append(ratios, ratioLines(o)...)
		sides = append(sides, sideLines(o)...)
		readings = append(readings, readingLines(o)...)
	}
	return setting + "\n" +
		section("Ratios", "Each is the median of the rounds' own ratios. The range is that of the throughput's.",
			[]string{"Scenario", "Sides", "Throughput", "Range", "p50", "Redis CPU", "Proxy CPU"}, ratios) +
		section("All scenarios", "Latencies are in ms, CPU in µs a call, and the proxy's peak memory in MB.",
			[]string{"Scenario", "Side", "Requests/s", "p50", "p99", "Redis CPU", "Proxy CPU", "Memory"}, sides) +
		section("Other figures", "These compare no sides.", []string{"Scenario", "Figure", "Measured"}, readings)
}

// ratioLines compares each of the sidecar's sides with its twins, and with the plain sidecar.
func ratioLines(o outcome) [][]string {
	var lines [][]string
	for _, r := range o.rows {
		if !strings.HasPrefix(r.side, sidecar) {
			continue
		}
		for _, base := range []string{twinName(r.side, direct), twinName(r.side, increx), twinName(r.side, twemproxy), twinName(r.side, release), sidecar} {
			if base == r.side || o.samples(base) == nil {
				continue
			}
			at := func(q float64, m metric) string { return figure("%.2fx", o.ratioAt(q, m, r.side, base)) }
			lines = append(lines, []string{
				"`" + o.name + "`", r.side + " / " + base,
				at(0.5, throughput), at(0, throughput) + " to " + at(1, throughput),
				at(0.5, medianLatency), at(0.5, redisCPU), at(0.5, proxyCPU),
			})
		}
	}
	return lines
}

func sideLines(o outcome) [][]string {
	var lines [][]string
	title := o.title()
	for _, r := range o.rows {
		lines = append(lines, []string{
			title, r.side,
			grouped(r.median(throughput)),
			figure("%.3f", r.median(medianLatency)),
			figure("%.3f", r.median(tailLatency)),
			figure("%.2f", r.median(redisCPU)),
			figure("%.2f", r.median(proxyCPU)),
			figure("%.0f", r.memory),
		})
		title = ""
	}
	return lines
}

func readingLines(o outcome) [][]string {
	if o.failed {
		return [][]string{{o.title(), "", "**failed**"}}
	}
	var lines [][]string
	title := o.title()
	for _, v := range o.readings {
		format := "%.3g"
		if v.got >= 100 {
			format = "%.0f"
		}
		lines = append(lines, []string{title, v.what, figure(format+strings.ReplaceAll(v.unit, "%", "%%"), v.got)})
		title = ""
	}
	return lines
}

func (o outcome) title() string { return strings.TrimSuffix("`"+o.name+"`: "+o.about, ": ") }

// section is empty without rows.
func section(heading, legend string, header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	return fmt.Sprintf("\n## %s\n\n%s\n\n%s\n", heading, legend, table(header, rows))
}

func table(header []string, rows [][]string) string {
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }
	lines := []string{line(header), strings.Repeat("|---", len(header)) + "|"}
	for _, cells := range rows {
		lines = append(lines, line(cells))
	}
	return strings.Join(lines, "\n")
}

// figure formats a measurement, or a dash where there is none.
func figure(format string, value float64) string {
	if math.IsNaN(value) || math.IsInf(value, 0) || value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}

// grouped rounds a count, and puts commas between its thousands.
func grouped(count float64) string {
	digits := fmt.Sprintf("%.0f", count)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
