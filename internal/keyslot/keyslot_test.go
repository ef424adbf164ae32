package keyslot

import (
	"bytes"
	"testing"
)

func TestOf(t *testing.T) {
	// 0x31C3 is the check value of CRC-16/XMODEM.
	for key, want := range map[string]int{"": 0, "123456789": 0x31C3, "a{123456789}b": 0x31C3, "foo": 12182} {
		if got := Of([]byte(key)); got != want {
			t.Errorf("%q: got %d, want %d", key, got, want)
		}
	}
}

func TestTag(t *testing.T) {
	for key, want := range map[string]string{"a": "a", "{a}{b}": "a", "{}{b}": "{}{b}", "{{a}}": "{a", "}a{": "}a{", "}{a}": "a"} {
		if got := Tag([]byte(key)); string(got) != want {
			t.Errorf("%q: got %q, want %q", key, got, want)
		}
	}
}

func TestStray(t *testing.T) {
	for keys, want := range map[string]int{"": 0, "a": 0, "a {a}1 {a}2": 0, "a b": 1, "a {a}1 b c": 2} {
		if got := Stray(bytes.Fields([]byte(keys))); got != want {
			t.Errorf("%q: got %d, want %d", keys, got, want)
		}
	}
}
