-- Replaces the ttl of this token's place in a semaphore.
--
-- Keys:   1-4 see lib/semaphore.lua
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 only for a renewal, which never shortens: the fence that the hold must have
-- Result: 1 extended, 0 not a holder; for a renewal that is not, that of lib/ending.lua
-- Cost:   O(log N)
--include serve
--include semaphore

return serve(function(k, a, _, _, args)
  local semaphore = open_semaphore(k, ARGV[a + 1])
  local ttl = ARGV[a + 2] + 0
  local channel = ARGV[a + 3]
  local renewed = args > 3 and ARGV[a + 4]

  if renewed and not (semaphore.expiry and semaphore.own.fence == renewed) then
    --include ending
    local recorded = read_holders(semaphore, {semaphore.owner})[1]
    return ending(channel, renewed, call('HGET', semaphore.records, 'fence'), recorded.fence == renewed)
  elseif not semaphore.expiry then
    return 0
  end
  if not renewed or semaphore.expiry < now_ms() + ttl then
    -- This write comes first: Redis allows it when out of memory, and then lets the script finish.
    fit_expiry(semaphore)
    hold_for(semaphore, ttl, channel)
    fit_expiry(semaphore)
  end
  return 1
end)
