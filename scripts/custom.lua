-- Runs a team's script behind its guards. They precede this file, as the function
-- body(KEYS, ARGV), and then after lib/serve.lua as the list guards.
--
-- Keys:   1... each guard's, then the script's; with a request id, the last is the receipt
-- Args:   1 fingerprint, "" without a request id
--         2 receipt ttl in ms
--         3... for each guard: its number of keys, its number of arguments, those arguments. Then the script's
-- Result: the reply; with guards {the reply, then the note of each guard that left one, innermost first}
-- Cost:   the script's and its guards'
--
-- guard(k, a, keys, proceed) finds its inputs as an operation does, and may call proceed to run what it guards.
-- Both return the reply and whether it leaves a receipt; a guard may add a note for the sidecar.
--
-- The receipt keeps the reply, packed. An error of a script without guards leaves none.
--include receipt
--include pack

local notes = {}

local function run(depth, k, a, last_key, last_arg)
  local guard = guards[depth]
  if not guard then
    local reply = body({unpack(KEYS, k + 1, last_key)}, {unpack(ARGV, a + 1, last_arg)})
    return reply, not (type(reply) == 'table' and reply.err)
  end
  local keys = ARGV[a + 1] + 0
  local args = ARGV[a + 2] + 0
  local reply, keep, note = guard(k, a + 2, keys, function()
    return run(depth + 1, k + keys, a + 2 + args, last_key, last_arg)
  end)
  notes[#notes + 1] = note
  return reply, keep
end

-- Such a call is never merged, so it is the only step.
return serve(function(k, a, _, keys, args)
  local fingerprint = ARGV[a + 1]
  local receipt_ttl = ARGV[a + 2]
  local receipt = fingerprint ~= '' and KEYS[k + keys]

  local kept = receipt and recall(receipt, fingerprint)
  local reply, keep
  if kept then
    reply = unpack_at(kept, 1)
  else
    reply, keep = run(1, k, a + 2, k + keys - (receipt and 1 or 0), a + args)
  end
  if receipt and keep then
    remember(receipt, fingerprint, receipt_ttl, table.concat(pack(reply, {})))
  end
  return guards[1] and {reply or false, unpack(notes)} or reply
end)
