package main

import (
	"context"
	"time"
)

// loop is a client that sends a pipeline when it has all replies to the one before.
type loop struct {
	stream    *stream
	pipelines [][]byte
	depth     int
	// receive reads and checks the replies to one pipeline.
	receive func(*stream) error

	latencies []float64 // ms, until each pipeline's last reply
	written   int
}

func expecting(replies int, want content) func(*stream) error {
	return func(s *stream) error { return s.expect(replies, want) }
}

// repeat sends at least one pipeline, and begins none after the end.
func (l *loop) repeat(ctx context.Context, end time.Time) error {
	for {
		if err := l.send(l.pipelines[len(l.latencies)%len(l.pipelines)]); err != nil {
			return err
		}
		if ctx.Err() != nil || time.Now().After(end) {
			return nil
		}
	}
}

// sendEach sends every pipeline once.
func (l *loop) sendEach() error {
	for _, pipeline := range l.pipelines {
		if err := l.send(pipeline); err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) send(pipeline []byte) error {
	sent := time.Now()
	if err := l.stream.send(pipeline); err != nil {
		return err
	}
	if err := l.receive(l.stream); err != nil {
		return err
	}
	l.latencies = append(l.latencies, milliseconds(time.Since(sent)))
	l.written += len(pipeline)
	return nil
}
