package main

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

func TestRunChecksAndReportsTheDirectSide(t *testing.T) {
	testredis.NeedServer(t)
	testredis.Need(t, "redis-benchmark")
	var out strings.Builder
	opts := options{Only: "^(spin|single-client|llm)$", Runs: 2, Scale: 0.01}
	testredis.Must(t, run(t.Context(), opts, &out, io.Discard))
	for text, want := range map[string]int{"\n| direct | ": 3, "not measured": 4, "\n| sidecar | ": 0} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q appears %d times, want %d, in:\n%s", text, got, want, &out)
		}
	}
}

func TestScenarioFailsOnAWrongCountOrAnErrorReply(t *testing.T) {
	testredis.NeedServer(t)
	testredis.Need(t, "redis-benchmark")
	b, err := newBench(options{Runs: 1, Scale: 1}, io.Discard)
	testredis.Must(t, err)
	for _, tc := range []struct {
		command string
		check   check
		want    string
	}{
		{"INCRBY k 2", sumIsRequests("k"), "the sum of k is 200, want 100"},
		{"INCR k", cappedAt(5, "k"), "reach 100"},
		{"PING", cappedAt(5, "k"), "the sum of k is 0"},
		{"GET k", everyReadHit, "is 0, want 100"},
		{"INCRBY k x", sumIsRequests("k"), "not an integer"},
	} {
		s := scenario{clients: 2, depth: 4, requests: 1000, check: tc.check, sides: []side{{name: direct, via: direct, command: tc.command}}}
		if _, err := s.run(t.Context(), b); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want an error with %q", tc.command, err, tc.want)
		}
	}
}

func TestRemoteRunChecksAndReportsTheDirectSide(t *testing.T) {
	testredis.NeedServer(t)
	b := &bench{options: options{Runs: 1, Scale: 0.01}, progress: io.Discard}
	for _, s := range remoteScenarios() {
		s.clients = 2
		o, err := s.run(t.Context(), b)
		testredis.Must(t, err)
		if got := o.median(medianLatency, direct); !(got >= milliseconds(s.roundTrip)) {
			t.Errorf("%s: p50 is %v ms, with a round trip of %v", s.name, got, s.roundTrip)
		}
		if got := o.median(bytesSent, direct); got != 1 {
			t.Errorf("%s: Redis got %v times the bytes of its direct clients", s.name, got)
		}
	}
}

func TestStreamFailsUnlessItIsServedInFull(t *testing.T) {
	addr := testredis.Server(t).Addr()
	want := content{strings: 1, bytes: 3}
	for command, complaint := range map[string]string{
		"ECHO ab":    "the replies hold",
		"GET absent": "$-1",
		"INCRBY k x": "not an integer",
		"ECHO abc":   "",
	} {
		err := converse(t.Context(), addr, 1, encode(strings.Fields(command)...), 1, want)
		if (err == nil) != (complaint == "") || !strings.Contains(fmt.Sprint(err), complaint) {
			t.Errorf("%s: got %v, want %q", command, err, complaint)
		}
	}
	if err := converse(t.Context(), addr, 1, encode("QUIT"), 2, content{}); !errors.Is(err, io.EOF) {
		t.Errorf("a closed connection gave %v", err)
	}
}

func TestEveryTargetNamesSidesOfItsScenario(t *testing.T) {
	for _, s := range scenarios() {
		names := make(map[string]bool)
		for _, sd := range s.sides {
			names[sd.name] = true
		}
		for _, target := range s.targets {
			if !names[target.side] || !names[target.base] {
				t.Errorf("%s has no side %q or %q", s.name, target.side, target.base)
			}
		}
	}
}

func twoRows() outcome {
	return outcome{name: "spin", rows: []row{
		{side: direct, samples: []sample{{throughput: 600, redisCPU: 4}, {throughput: 10, redisCPU: 4}, {throughput: 200, redisCPU: 4}}},
		{side: sidecar, samples: []sample{{throughput: 900, redisCPU: 2}, {throughput: 150, redisCPU: 2}, {throughput: 10, redisCPU: 2}}},
	}}
}

func TestTargetsAreJudgedOnTheMedianRound(t *testing.T) {
	for target, want := range map[target]string{
		{throughput, sidecar, direct, atLeast(1.25, 2)}:   "met",
		{throughput, sidecar, direct, atLeast(1.25, 1.5)}: "met, and the aim",
		{throughput, sidecar, direct, atLeast(2, 0)}:      "**missed**",
		{redisCPU, sidecar, direct, atMost(0.6, 0)}:       "met",
		{redisCPU, sidecar, direct, atMost(0.1, 0)}:       "**missed**",
		{throughput, sidecar, twemproxy, atLeast(1, 0)}:   "not measured",
	} {
		if got := target.judge(twoRows()).String(); got != want {
			t.Errorf("%v: got %s, want %s", target, got, want)
		}
	}
}

func TestEachSidecarSideIsComparedWithItsOwnTwin(t *testing.T) {
	const many = "sidecar, 500 clients"
	o := outcome{name: "spin"}
	for i, sd := range withReleaseSides([]side{{name: direct, via: direct}, {name: sidecar, via: sidecar}, {name: many, via: sidecar}}) {
		if strings.HasPrefix(sd.name, release) != (sd.via == release) {
			t.Errorf("%s goes through %s", sd.name, sd.via)
		}
		o.rows = append(o.rows, row{side: sd.name, samples: []sample{{throughput: float64(1 + i), redisCPU: float64(5 - i)}}})
	}
	want := "|---|\n| spin | sidecar | 0.67x | 1.33x |\n| spin | " + many + " | 0.80x | 2.00x |\n\n"
	if got := report("", []outcome{o}); !strings.Contains(got, want) {
		t.Errorf("%q is missing from:\n%s", want, got)
	}
}

func TestChartIsXMLWithEachRatio(t *testing.T) {
	var svg struct {
		Texts []string `xml:"text"`
	}
	testredis.Must(t, xml.Unmarshal([]byte(chart([]outcome{twoRows()})), &svg))
	if got := strings.Join(svg.Texts, "|"); !strings.HasSuffix(got, "|spin|1.50x sidecar") {
		t.Errorf("the labels are %s", got)
	}
}
