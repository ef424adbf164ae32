package resp

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/testredis"
)

func FuzzReplies(f *testing.F) {
	for i, seed := range append([]string{"!-1\r\n", "*1\r\n=-1\r\n", ":-9223372036854775808\r\n", "*4294967295\r\n"}, everyKind...) {
		f.Add([]byte(seed+"+next\r\n"), uint8(i%4))
	}
	f.Fuzz(func(t *testing.T, input []byte, piece uint8) {
		size, err := new(Scanner).Scan(input)
		for name, read := range map[string]func([]byte, int) (int, error){"Scan": scanInPieces, "Pass": passInPieces} {
			if got, gotErr := read(input, 1+int(piece)); got != size || (gotErr == nil) != (err == nil) {
				t.Fatalf("%s in pieces gave %d, %v; the whole gave %d, %v", name, got, gotErr, size, err)
			}
		}
		expectSound(t, input[:size])
		// The reference is stricter, so only what it takes is compared.
		if want, err := testredis.Parse(string(input)); err == nil {
			expectSame(t, input[:size], want)
		}
	})
}

func scanInPieces(input []byte, piece int) (size int, err error) {
	var scanner Scanner
	for end := 0; end < len(input) && size == 0 && err == nil; {
		end = min(end+piece, len(input))
		size, err = scanner.Scan(input[:end])
	}
	return size, err
}

func passInPieces(input []byte, piece int) (int, error) {
	var scanner Scanner
	for passed, end := 0, 0; end < len(input); {
		end = min(end+piece, len(input))
		size, done, err := scanner.Pass(input[passed:end])
		passed += size
		switch {
		case err != nil:
			return 0, err
		case done:
			return passed, nil
		}
	}
	return 0, nil
}

// expectSound holds for whatever the Scanner takes: a list is its header and its elements, and a number is read as Redis does.
func expectSound(t *testing.T, r Raw) {
	n, ok := ParseInt(r.Text())
	want, err := strconv.ParseInt(string(r.Text()), 10, 64)
	if plain := err == nil && strconv.FormatInt(want, 10) == string(r.Text()); ok != plain || ok && n != want {
		t.Fatalf("%q is read as %d, %t", r, n, ok)
	}
	if !bytes.HasPrefix(r.Text(), r.Word()) {
		t.Fatalf("%q has the word %q", r, r.Word())
	}
	if !r.IsList() {
		return
	}
	count, size := ListHeader(r)
	for _, item := range r.List() {
		expectSound(t, item)
		count--
		size += len(item)
	}
	if count != 0 || size != len(r) {
		t.Fatalf("%q has the elements %q", r, r.List())
	}
}

func expectSame(t *testing.T, r Raw, want testredis.Reply) {
	if string(r) != want.Raw {
		t.Fatalf("got %q, want %q", r, want.Raw)
	}
	if r[0] == '|' {
		return // Raw does not look behind attributes.
	}
	text := string(r.Text())
	if want.Kind == testredis.Verbatim {
		_, text, _ = strings.Cut(text, ":")
	}
	items := r.List()
	if text != want.Text || r.IsNil() != want.IsNil() || r.IsError() != (want.Err() != nil) || len(items) != len(want.Elems) {
		t.Fatalf("%q is not read as %v", r, want)
	}
	for i, item := range items {
		expectSame(t, item, want.Elems[i])
	}
}
