// Package proxy is the sidecar: its server, its clients' state, and the one gate that every request passes.
//
// The way of a TRYSPIN, all on its connection's goroutine except where marked:
//
//	wire.Guard.Read       checks whole frames and hands them to redcon
//	client.Handle         gets each command from redcon, or in a pipeline from HandleFrame
//	client.route          decides whether it can go with the rest, after
//	  client.admit        look-up, arity, auth, plan, policy, budget
//	  commands.planSpin   which makes the plan: the key, and a call of quota_spin.lua
//	client.Flush          is called by the guard when no more input is waiting
//	client.settle         sends all that was admitted as one upstream.Batch
//	  lane.work           (shared by clients) boards and merges the calls
//	  flight.fly          writes them to Redis, and reads and times the replies
//	  Batch.recover       retries what surely did not run
//	commands.Plan.Reply   turns Redis's reply into the client's
//	wire.Guard.Write      sends it without blocking
//
// An ordinary command goes the same way, and its bytes are relayed. A command
// that the sidecar answers itself, or that needs a connection of its own, first
// settles what came before it, and then runs as a local function of its entry.
package proxy
