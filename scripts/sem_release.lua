-- Gives up this token's places in a semaphore.
--
-- Keys:   1-4 see lib/semaphore.lua
-- Args:   1 token
--         2 wake-up channel
--         3 the claim that must still stand, "" for any
-- Result: 1 released, 0 not a holder, -1 a holder but the claim is gone
-- Cost:   O(log N)
--include serve
--include semaphore
--include semaphore_places
--include queue

return serve(function(k, a)
  local semaphore = open_semaphore(k, ARGV[a + 1])
  local channel = ARGV[a + 2]
  local needed_claim = ARGV[a + 3]
  local queue = open_queue(k + 2)

  if not semaphore.expiry then
    return 0
  elseif needed_claim ~= '' and semaphore.own.claim ~= needed_claim then
    return -1
  end
  vacate(semaphore, semaphore.own)
  announce_vacancy(queue, channel)
  return 1
end)
