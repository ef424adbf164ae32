package testredis

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// parser reads one reply. It is strict, so that a sloppy frame fails a test.
type parser struct {
	in  *bufio.Reader
	raw strings.Builder
}

// Parse reads a reply that did not come over a connection.
func Parse(raw string) (Reply, error) { return readReply(bufio.NewReader(strings.NewReader(raw))) }

func readReply(in *bufio.Reader) (Reply, error) {
	p := parser{in: in}
	reply, err := p.value()
	if errors.Is(err, io.EOF) && p.raw.Len() > 0 {
		err = io.ErrUnexpectedEOF
	}
	return reply, err
}

func (p *parser) value() (Reply, error) {
	start := p.raw.Len()
	line, err := p.in.ReadString('\n')
	p.raw.WriteString(line)
	if err != nil {
		return Reply{}, err
	}
	head, ok := strings.CutSuffix(line[1:], "\r\n")
	if !ok || strings.Contains(head, "\r") {
		return Reply{}, malformed(line)
	}

	r := Reply{Kind: Kind(line[0])}
	switch r.Kind {
	case Bulk, BulkError, Verbatim, Array, Set, Push, Map, attribute:
		size, sizeErr := strconv.Atoi(head)
		switch {
		case head == "-1" && (r.Kind == Bulk || r.Kind == Array):
			r.Kind = Nil
		case sizeErr != nil || size < 0 || strconv.Itoa(size) != head:
			err = malformed(line)
		default:
			r, err = p.sized(r.Kind, size)
		}
	default:
		if r.Text = head; !validLine(r.Kind, head) {
			err = malformed(line)
		}
	}
	if err != nil {
		return Reply{}, err
	}
	r.Raw = p.raw.String()[start:]
	return r, nil
}

func validLine(kind Kind, text string) bool {
	switch kind {
	case Status, Error:
		return true
	case Nil:
		return text == ""
	case Boolean:
		return text == "t" || text == "f"
	case Integer:
		_, err := strconv.ParseInt(text, 10, 64)
		return err == nil
	case Double, BigNumber:
		_, err := strconv.ParseFloat(text, 64)
		return !errors.Is(err, strconv.ErrSyntax) || text == "-nan"
	default:
		return false
	}
}

func (p *parser) sized(kind Kind, size int) (Reply, error) {
	switch kind {
	case Bulk, BulkError, Verbatim:
		return p.blob(kind, size)
	case Map, attribute:
		size *= 2
	}
	r := Reply{Kind: kind}
	for range size {
		elem, err := p.value()
		if err != nil {
			return Reply{}, err
		}
		r.Elems = append(r.Elems, elem)
	}
	if kind == attribute {
		return p.value()
	}
	return r, nil
}

func (p *parser) blob(kind Kind, size int) (Reply, error) {
	start := p.raw.Len()
	if _, err := io.CopyN(&p.raw, p.in, int64(size)+2); err != nil {
		return Reply{}, err
	}
	body := p.raw.String()[start:]
	text, ok := strings.CutSuffix(body, "\r\n")
	if ok && kind == Verbatim {
		_, text, ok = strings.Cut(text, ":")
	}
	if !ok {
		return Reply{}, malformed(body)
	}
	return Reply{Kind: kind, Text: text}, nil
}

func malformed(text string) error { return fmt.Errorf("malformed reply at %.80q", text) }
