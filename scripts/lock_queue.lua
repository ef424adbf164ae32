-- lock_acquire.lua for a caller that takes its turn.
--
-- Keys:   1-2 see lib/lock_take.lua
--         3-4 see lib/queue.lua
-- Args:   1-4 see lib/lock_take.lua
--         5 "1" if a free lock may be taken
--         6... see lib/queue.lua
-- Result: as in lib/lock_take.lua, or that of stay in lib/queue.lua
-- Cost:   O(log N) for N waiters
--include serve
--include clock
--include lock_take
--include queue

return serve(function(k, a, _, _, args)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]
  local token = ARGV[a + 1]
  local ttl = ARGV[a + 2] + 0
  local may_take = ARGV[a + 5] == '1'
  local queue = open_queue(k + 2, a + 5, args > 5)

  -- A release tells the queue nothing, but the fence's grace runs from it. A waiter has been watching, and needs no such guess.
  local function free_for()
    local grace_left = queue.ticket == '' and call('PTTL', fence_key) or -1
    return grace_left >= 0 and math.max(FENCE_GRACE_MS - grace_left, 0) or 0
  end

  local holder = call('GET', key)
  if holder ~= token then
    if holder or not may_take then
      return stay(queue, call('PTTL', key))
    elseif not has_turn(queue, 1, free_for) then
      return stay(queue)
    end
  end
  local taken = take_lock(k, a, holder)
  leave(queue, ttl)
  return taken
end)
