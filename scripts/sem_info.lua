-- Describes a semaphore.
--
-- Keys:   1-4 see lib/semaphore.lua
-- Result: {places held, waiters}
-- Cost:   O(log N)
--include serve
--include semaphore
--include semaphore_places

return serve(function(k)
  local semaphore = semaphore_at(k)
  local queue = KEYS[k + 3]

  read_totals(semaphore)
  local weight = weight_held(semaphore)
  return {weight > WHOLE and weight - WHOLE or weight, call('ZCARD', queue)}
end)
