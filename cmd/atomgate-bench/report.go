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
	blocks := []string{setting}
	var targets [][]string
	for _, o := range outcomes {
		if o.failed {
			targets = append(targets, []string{o.name, "", "", "", "", "**failed**"})
		}
		for _, v := range o.verdicts {
			targets = append(targets, verdictCells(o.name, v))
		}
	}
	if len(targets) > 0 {
		blocks = append(blocks, "## Targets", table([]string{"Scenario", "Figure", "Measured", "Must be", "Aim", "Result"}, targets))
	}

	if ratios := releaseRatios(outcomes); len(ratios) > 0 {
		blocks = append(blocks, "## Sidecar / release", table([]string{"Scenario", "Side", "Throughput", "Redis CPU"}, ratios))
	}

	blocks = append(blocks, "## Scenarios")
	for _, o := range outcomes {
		if o.about != "" {
			blocks = append(blocks, "### "+o.name, o.about+".")
		}
		if len(o.rows) > 0 {
			blocks = append(blocks, sidesTable(o))
		}
	}
	return strings.Join(blocks, "\n\n") + "\n"
}

func verdictCells(name string, v verdict) []string {
	relation, aim := "at least", ""
	if v.bound.ceiling {
		relation = "at most"
	}
	if v.bound.aim != 0 {
		aim = fmt.Sprint(v.bound.aim, v.unit)
	}
	format := "%.3g"
	if v.got >= 100 {
		format = "%.0f"
	}
	return []string{name, v.what, figure(format+strings.ReplaceAll(v.unit, "%", "%%"), v.got), fmt.Sprintf("%s %g%s", relation, v.bound.must, v.unit), aim, v.String()}
}

func sidesTable(o outcome) string {
	var rows [][]string
	for _, r := range o.rows {
		rows = append(rows, []string{
			r.side,
			grouped(r.median(throughput)),
			grouped(r.quantile(throughput, 0)) + " to " + grouped(r.quantile(throughput, 1)),
			figure("%.2fx", o.ratio(throughput, r.side, o.rows[0].side)),
			figure("%.3f", r.median(medianLatency)),
			figure("%.3f", r.median(tailLatency)),
			figure("%.2f", r.median(redisCPU)),
			figure("%.2fx", o.ratio(redisCPU, r.side, o.rows[0].side)),
			figure("%.2f", r.median(proxyCPU)),
			figure("%.0f", r.memory),
		})
	}
	return table([]string{"Side", "Requests/s", "Range", "Ratio", "p50 ms", "p99 ms", "Redis CPU µs a call", "Ratio", "Proxy CPU µs", "Proxy MB"}, rows)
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
	if math.IsNaN(value) || value == 0 {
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
