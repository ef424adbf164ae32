package dispatch

import (
	"sync"

	"github.com/atomgate/atomgate/internal/poison"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/memory"
	"github.com/atomgate/atomgate/proxy/internal/wire"
)

const (
	// leanWork is the size up to which work counts as a part of its connection, and is not charged.
	leanWork = 2 * memory.Allowance
	// keptEarly is the most that the buffer of early replies may have grown to and still be reused.
	keptEarly = 16 << 10
)

// work is the memory of one run of commands. Connections take turns with it, and whoever has it is charged.
type work struct {
	scratch  conn.Scratch
	pending  []pending
	received int
	// early holds the replies that were made before their turn.
	early []byte
	// overtaken is set while a batch is answered in which a write has run behind a command that did not.
	overtaken bool
	// charged is its size when that was last counted, or 0 if it was lean.
	charged int
}

var spare = sync.Pool{New: func() any { return new(work) }}

func (d *Dispatcher) begin() {
	if d.work == nil {
		d.use(spare.Get().(*work))
	}
}

func (d *Dispatcher) use(w *work) {
	d.work = w
	d.client.Use(&w.scratch)
	d.client.Wire.Memory.Charge(w.charged)
}

// recount charges what the work has grown to.
func (d *Dispatcher) recount() {
	size := d.client.ScratchSize() + cap(d.pending)*requestOverhead + cap(d.early)
	if size <= leanWork {
		size = 0
	}
	d.client.Wire.Memory.Charge(size - d.charged)
	d.charged = size
}

// rest gives the work up. One that has grown is kept for others only while memory is ample.
func (d *Dispatcher) rest() {
	account := d.client.Wire.Memory
	w := d.work
	d.work = nil
	d.client.Rest()
	account.Release(w.charged)
	if w.charged == 0 || account.Ample() {
		spare.Put(w)
	}
}

// reset ends the life of all commands so far.
func (w *work) reset() {
	w.scratch.Reset()
	w.received = 0
	w.early = poison.Reset(w.early)
	if cap(w.early) > keptEarly {
		w.early = nil
	}
}

// travelLight answers what came before the last pending request, and moves that one to new work, so that
// a client holds no more during a long wait than its one command needs.
func (d *Dispatcher) travelLight() {
	c := d.client
	last := len(d.pending) - 1
	p := &d.pending[last]
	if d.recount(); d.charged == 0 || len(p.Frame) > memory.Allowance {
		return
	}
	moved := pending{Request: gate.Request{Command: new(wire.Arena).Keep(p.Frame), ToldKeys: p.ToldKeys}}
	caching := p.Plan.Call.Caching
	*p = pending{}
	d.pending = d.pending[:last]
	d.send()
	d.rest()
	d.use(&work{pending: []pending{moved}})
	p = &d.pending[0]
	p.refusal = c.AdmitAgain(&p.Request)
	p.Plan.Call.Caching = caching
}
