package commands

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/atomgate/atomgate/internal/call"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/keyslot"
	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/scripts"
)

// keptPlans is the most that a Planner's buffers may have grown to and still be reused.
const keptPlans = 256 << 10

// Clock returns the time on the Redis server that holds key.
type Clock func(key []byte) time.Time

// Planner makes plans, one at a time. The bytes of its plans lie in memory that
// it reuses, so they are valid until Reset. The zero Planner is ready.
type Planner struct {
	parser
	table *Table
	clock Clock

	// keys and args gather the call that is being planned.
	keys, args call.Bulks
	bytes      []byte
	mainKeys   [][]byte
	lastSpin   spinTerms
	// quotas, by and text are scratch for one plan.
	quotas []quota
	by     byValues
	text   []byte
}

// Reset reclaims the memory of all plans made so far.
func (p *Planner) Reset() {
	clear(p.mainKeys)
	clear(p.quotas[:cap(p.quotas)])
	clear(p.by[:cap(p.by)])
	p.parser = parser{}
	p.bytes = poison.Reset(p.bytes)
	p.mainKeys = p.mainKeys[:0]
	if max(cap(p.bytes), cap(p.keys.Buf), cap(p.args.Buf), cap(p.text), cap(p.lastSpin.bytes)) > keptPlans {
		*p = Planner{}
	}
}

// Plan checks args, whose first is the command's name, and fills in plan, which must be zero.
func (p *Planner) Plan(table *Table, clock Clock, command *Command, args [][]byte, plan *Plan) error {
	tooMany := command.most >= 0 && len(args) > command.most
	if len(args) < command.least || tooMany {
		return errs.Arity(command.Name)
	}
	p.parser = parser{command: command, rest: args[1:]}
	p.clock = clock
	if p.table != table {
		p.table = table
		p.lastSpin = spinTerms{}
	}
	p.keys.Reset()
	p.args.Reset()
	firstKey := len(p.mainKeys)

	command.plan(p, plan)
	if p.err != nil {
		return p.err
	}
	plan.Keys = p.mainKeys[firstKey:]
	if stray := keyslot.Stray(plan.Keys); stray > 0 {
		return errs.CrossSlot(plan.Keys[0], plan.Keys[stray], "write {<id>} in keys.layout, or take them one by one")
	}
	plan.Call.Key = plan.Keys[0]
	plan.Call.Timed = true
	plan.Call.ReadOnly = !command.Writes
	plan.Call.Repeatable = plan.Call.ReadOnly && !plan.Call.UserScript
	return nil
}

// since returns what was appended to p.bytes from start on.
func (p *Planner) since(start int) []byte { return p.bytes[start:len(p.bytes):len(p.bytes)] }

// key fills a template.
func (p *Planner) key(t template, id []byte) []byte {
	start := len(p.bytes)
	p.bytes = t.fill(p.bytes, id)
	return p.since(start)
}

// mainKey fills a template, and records the key as one that the caller asked for.
func (p *Planner) mainKey(t template, id []byte) []byte {
	key := p.key(t, id)
	p.mainKeys = append(p.mainKeys, key)
	return key
}

// companion returns the key of main's companion of one kind; detail ends its name.
func (p *Planner) companion(main []byte, kind string, detail []byte) []byte {
	start := len(p.bytes)
	p.bytes = append(appendCompanion(p.bytes, main, kind), detail...)
	return p.since(start)
}

func (p *Planner) take(bulks *call.Bulks) call.Bulks {
	start := len(p.bytes)
	p.bytes = append(p.bytes, bulks.Buf...)
	taken := call.Bulks{Buf: p.since(start), N: bulks.N}
	bulks.Reset()
	return taken
}

// script makes c the call of a script, on the keys and args gathered.
func (p *Planner) script(c *call.Call, script *scripts.Script, merge call.Merge) {
	c.Script, c.Merge = script, merge
	c.Keys = p.take(&p.keys)
	c.Args = p.take(&p.args)
}

// redisCommand makes c the call of a Redis command, on the keys and args gathered.
func (p *Planner) redisCommand(c *call.Call, name string) {
	start := len(p.bytes)
	p.bytes = resp.AppendBulk(resp.AppendHeader(p.bytes, '*', int64(1+p.keys.N+p.args.N)), name)
	p.bytes = append(append(p.bytes, p.keys.Buf...), p.args.Buf...)
	c.Frame = p.since(start)
}

// receipt adds what lib/receipt.lua needs: the receipt's key if there is a
// request id, then the fingerprint and the ttl. The fingerprint is that of
// meaning, which must say all that the caller asked for and nothing that can
// change between resends. It returns how far such a call may be merged.
func (p *Planner) receipt(main, id, meaning []byte) call.Merge {
	return p.receiptKept(main, id, meaning, p.table.receiptTTL)
}

// receiptKept is receipt with a ttl of its own, in ms.
func (p *Planner) receiptKept(main, id, meaning []byte, ttl int64) call.Merge {
	if id == nil {
		p.args.AddString("", "")
		return call.Fold
	}
	p.keys.Add(p.companion(main, receiptKind, id))
	hash := fingerprint(meaning)
	p.args.Add(hash[:])
	p.args.AddInt(ttl)
	return call.Share
}

const fingerprintSize = 16

func fingerprint(meaning []byte) (hash [fingerprintSize]byte) {
	sum := sha256.Sum256(meaning)
	hex.Encode(hash[:], sum[:len(hash)/2])
	return hash
}

// readInt answers with an integer that Redis sent as text, 0 if it is missing.
func readInt(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	if n, ok := resp.ParseInt(reply.Text()); ok || reply.IsNil() {
		w.Int(n)
	} else {
		w.Error(errNotInteger)
	}
	return Done
}

func readIntOrNil(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	if reply.IsNil() {
		w.Nil()
	} else {
		w.Int(reply.Int())
	}
	return Done
}
