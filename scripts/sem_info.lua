-- Describes a semaphore.
--
-- Keys:   1-4 see lib/semaphore.lua
-- Result: {holders, waiters}
-- Cost:   O(log N)
--include serve
--include clock

return serve(function(k)
  local holders = KEYS[k + 1]
  local queue = KEYS[k + 3]

  return {call('ZCOUNT', holders, '(' .. text(now_ms()), '+inf'), call('ZCARD', queue)}
end)
