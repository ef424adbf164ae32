package main

import (
	"fmt"
	"html"
	"math"
)

// The chart's measures, in pixels.
const (
	chartWidth = 720
	plotLeft   = 150
	plotWidth  = 450
	plotTop    = 56
	barHeight  = 14
	groupGap   = 10
)

type bar struct {
	scenario, side string
	ratio          float64
}

// chart draws the throughput of each proxy as a ratio to that of the direct side.
func chart(outcomes []outcome) string {
	var bars []bar
	longest := 1.0
	for _, o := range outcomes {
		for _, side := range []string{sidecar, twemproxy} {
			if ratio := o.ratio(throughput, side, direct); !math.IsNaN(ratio) {
				bars = append(bars, bar{o.name, side, ratio})
				longest = max(longest, ratio)
			}
		}
	}
	scale := plotWidth / longest
	colors := map[string]string{sidecar: "#1f6feb", twemproxy: "#afb8c1"}

	var shapes, labels []byte
	y := plotTop
	for i, b := range bars {
		if i == 0 || b.scenario != bars[i-1].scenario {
			y += groupGap
			labels = fmt.Appendf(labels, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", plotLeft-8, y+barHeight-3, html.EscapeString(b.scenario))
		}
		shapes = fmt.Appendf(shapes, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", plotLeft, y, b.ratio*scale, barHeight-1, colors[b.side])
		// The white outline keeps a label readable where the line of 1x crosses it.
		labels = fmt.Appendf(labels, `<text x="%.1f" y="%d" stroke="#fff" stroke-width="3" paint-order="stroke">%.2fx %s</text>`+"\n", plotLeft+b.ratio*scale+5, y+barHeight-3, b.ratio, b.side)
		y += barHeight
	}

	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#1f2328" role="img">
<title>%[3]s</title>
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
<text x="16" y="24" font-size="15" font-weight="bold">%[3]s</text>
%[4]s<line x1="%.1[5]f" x2="%.1[5]f" y1="%[6]d" y2="%[7]d" stroke="#1f2328" stroke-dasharray="4 3"/>
<text x="%.1[5]f" y="%[8]d" text-anchor="middle">direct = 1x</text>
%[9]s</svg>
`, chartWidth, y+2*groupGap, "Throughput as a ratio to talking to Redis directly", shapes, plotLeft+scale, plotTop, y+groupGap/2, plotTop-5, labels)
}
