-- Takes a lock whoever waits for it, or restarts the ttl of one that this token holds.
--
-- Keys:   1-2 see lib/lock_take.lua
-- Args:   1-4 see lib/lock_take.lua
--         5 "1" if a free lock may be taken
-- Result: as in lib/lock_take.lua, or {0, ms that the lock has left, negative if unknown}
-- Cost:   O(1)
--include serve
--include clock
--include lock_take

return serve(function(k, a)
  local key = KEYS[k + 1]
  local token = ARGV[a + 1]
  local may_take = ARGV[a + 5] == '1'

  local holder = call('GET', key)
  if holder ~= token and (holder or not may_take) then
    return {0, call('PTTL', key)}
  end
  return take_lock(k, a, holder)
end)
