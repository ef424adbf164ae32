package commands

import (
	"bytes"
	"slices"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
)

// Natives lists the commands that an upstream is to be asked about.
func Natives() []*call.Native { return []*call.Native{nativeSpin} }

// nativeSpin is quota_spin.lua with a duration as its window, by Redis 8.8's INCREX.
var nativeSpin = &call.Native{
	Name: "INCREX",
	Append: func(dst []byte, c *call.Call) []byte {
		limit, window := spinArgs(c)
		dst = append(append(dst, "*7\r\n$6\r\nINCREX\r\n"...), c.Keys.Buf...)
		dst = append(append(dst, "$6\r\nUBOUND\r\n"...), limit...)
		dst = append(append(dst, "$2\r\nPX\r\n"...), window...)
		return append(dst, "$3\r\nENX\r\n"...)
	},
	Read: readIncrex,
	// A refusal sets no expiry, and other code may have left a used-up counter without one.
	FollowUp: func(c *call.Call) *call.Call {
		_, window := spinArgs(c)
		return &call.Call{Frame: resp.Command([]byte("PEXPIRE"), c.Key, window.Text(), []byte("NX")), Key: slices.Clone(c.Key)}
	},
}

func spinArgs(c *call.Call) (limit, window resp.Raw) {
	// A limit is digits, so the next $ starts the window.
	at := 1 + bytes.IndexByte(c.Args.Buf[1:], '$')
	return c.Args.Buf[:at], c.Args.Buf[at:]
}

var (
	spun, notSpun = resp.Raw(":1\r\n"), resp.Raw(":0\r\n")
	errNotInteger = errs.Bad("the key holds a value that is not an integer")
)

// readIncrex reads the value and what was added to it.
func readIncrex(reply resp.Raw) (own resp.Raw, followUp bool) {
	switch {
	case !reply.IsError() && bytes.HasSuffix(reply, spun):
		return spun, false
	case !reply.IsError():
		return notSpun, true
	case bytes.Contains(reply, []byte("not an integer")):
		return resp.Error(errNotInteger.Error()), false
	}
	return reply, false
}
