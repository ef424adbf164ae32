package main

import (
	"math"
	"slices"
)

type metric int

const (
	throughput    metric = iota // requests a second
	medianLatency               // ms
	tailLatency                 // ms
	redisCPU                    // µs a request
	proxyCPU                    // µs a request; 0 where it is not measured
	bytesSent                   // to Redis, for each byte from the clients; known only behind a relay
	metricCount
)

// sample is the figures of one run.
type sample [metricCount]float64

// row is the runs of one side.
type row struct {
	side    string
	samples []sample
	memory  float64 // MB; 0 without a proxy
}

func (r row) median(m metric) float64 {
	values := make([]float64, len(r.samples))
	for i, s := range r.samples {
		values[i] = s[m]
	}
	return quantile(values, 0.5)
}

// quantile interpolates between the nearest two of at least one value.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	at := q * float64(len(sorted)-1)
	below, above := sorted[int(at)], sorted[int(math.Ceil(at))]
	return below + (above-below)*(at-math.Floor(at))
}

// outcome is what one experiment found. In it, NaN is a figure not measured.
type outcome struct {
	name, about string
	failed      bool
	rows        []row
	readings    []reading
}

func (o outcome) samples(side string) []sample {
	for _, r := range o.rows {
		if r.side == side {
			return r.samples
		}
	}
	return nil
}

func (o outcome) median(m metric, side string) float64 {
	if samples := o.samples(side); samples != nil {
		return row{samples: samples}.median(m)
	}
	return math.NaN()
}

// ratio is the median of the rounds' own ratios, since the machine's speed drifts from one round to the next.
func (o outcome) ratio(m metric, side, base string) float64 {
	return o.ratioAt(0.5, m, side, base)
}

func (o outcome) ratioAt(q float64, m metric, side, base string) float64 {
	ours, theirs := o.samples(side), o.samples(base)
	if len(ours) == 0 || len(theirs) == 0 {
		return math.NaN()
	}
	ratios := make([]float64, len(ours))
	for round := range ratios {
		ratios[round] = ours[round][m] / theirs[round][m]
	}
	return quantile(ratios, q)
}

// reading is a figure that stands alone, and not in a side's row.
type reading struct {
	what, unit string
	got        float64
}
