package main

import (
	"bufio"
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
	for text, want := range map[string]int{" | direct | ": 3, " | sidecar": 0} {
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

func TestTimedRunChecksAndReportsTheDirectSide(t *testing.T) {
	testredis.NeedServer(t)
	b := &bench{options: options{Runs: 1, Scale: 0.01}, progress: io.Discard}
	for _, s := range timedScenarios() {
		s.clients = 2
		o, err := s.run(t.Context(), b)
		testredis.Must(t, err)
		if got := o.median(medianLatency, direct); !(got >= milliseconds(s.roundTrip)) {
			t.Errorf("%s: p50 is %v ms, with a round trip of %v", s.name, got, s.roundTrip)
		}
		if got := o.median(bytesSent, direct); s.roundTrip > 0 && got != 1 {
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

func TestClientsRefuseAnAllowedTakeAndAChangedReply(t *testing.T) {
	t.Parallel()
	const denied = "*5\r\n:0\r\n:5\r\n:0\r\n:9\r\n:9\r\n"
	for _, second := range []string{"*5\r\n:1\r\n:5\r\n:0\r\n:0\r\n:9\r\n", "-ERR\r\n"} {
		for _, receive := range []func(*stream) error{deniedClient(sidecar).receive, expectingRepeats(content{integers: 5})} {
			s := &stream{in: bufio.NewReader(io.MultiReader(strings.NewReader(denied), strings.NewReader(denied), strings.NewReader(second)))}
			testredis.Must(t, receive(s))
			testredis.Must(t, receive(s))
			if err := receive(s); !strings.Contains(fmt.Sprint(err), "a reply begins") {
				t.Errorf("%q gave %v", second, err)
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

func TestEachSidecarSideIsComparedWithItsOwnTwin(t *testing.T) {
	const many = "sidecar, 500 clients"
	o := outcome{name: "spin"}
	for i, sd := range withReleaseSides([]side{{name: direct, via: direct}, {name: sidecar, via: sidecar}, {name: many, via: sidecar}}) {
		if strings.HasPrefix(sd.name, release) != (sd.via == release) {
			t.Errorf("%s goes through %s", sd.name, sd.via)
		}
		o.rows = append(o.rows, row{side: sd.name, samples: []sample{{throughput: float64(1 + i), redisCPU: float64(5 - i), proxyCPU: float64(i)}}})
	}
	want := "|---|\n" +
		"| `spin` | sidecar / direct | 2.00x | 2.00x to 2.00x | - | 0.80x | - |\n" +
		"| `spin` | sidecar / release | 0.67x | 0.67x to 0.67x | - | 1.33x | 0.50x |\n" +
		"| `spin` | " + many + " / release, 500 clients | 0.80x | 0.80x to 0.80x | - | 2.00x | 0.75x |\n" +
		"| `spin` | " + many + " / sidecar | 2.00x | 2.00x to 2.00x | - | 0.50x | 3.00x |\n\n"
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
