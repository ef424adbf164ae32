-- Takes a lock in its turn, or restarts the ttl of one that this token holds.
--
-- Keys:   1 the lock
--         2 its fence
--         3-4 see lib/queue.lua; only if argument 5 is "1"
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 claim
--         5 "1" if a free lock may be taken, or "2" if even out of turn
--         6 the label of OWNER, or ""
--         7... see lib/queue.lua
-- Result: {fence, 1 if newly taken or else 0}, or that of stay in lib/queue.lua
-- Cost:   O(log N) for N waiters
--include serve
--include clock
--include lock_take
--include queue

return serve(function(k, a, _, _, args)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]
  local ask = {key = key, fence_key = fence_key, token = ARGV[a + 1], ttl = ARGV[a + 2], channel = ARGV[a + 3], claim = ARGV[a + 4]}
  local may_take = ARGV[a + 5] ~= '0'
  local overtakes = ARGV[a + 5] == '2'
  local label = ARGV[a + 6]
  local queue = open_queue(k + 2, a + 6, args > 6)

  -- A release tells the queue nothing, but the fence's grace runs from it. A waiter has been watching, and needs no such guess.
  local function free_for()
    local grace_left = queue.ticket == '' and call('PTTL', fence_key) or -1
    return grace_left >= 0 and math.max(FENCE_GRACE_MS - grace_left, 0) or 0
  end

  local holder = call('GET', key)
  if holder ~= ask.token then
    if holder or not may_take then
      return stay(queue, call('PTTL', key))
    elseif not (overtakes or has_turn(queue, 1, free_for)) then
      return stay(queue)
    end
  end
  local taken = take_lock(ask, holder, label)
  leave(queue, ask.ttl + 0)
  return taken
end)
