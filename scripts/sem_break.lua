-- Ends the hold of a semaphore that has this fence, whoever has it.
--
-- Keys:   1-4 see lib/semaphore.lua
-- Args:   1 the fence
--         2 wake-up channel
-- Result: 1 broken, 0 that hold is gone
-- Cost:   O(N) for N holders
--include serve
--include semaphore
--include semaphore_places
--include queue
--include ending

return serve(function(k, a)
  local semaphore = semaphore_at(k)
  local wanted = ARGV[a + 1]
  local channel = ARGV[a + 2]

  local live = call('ZRANGEBYSCORE', semaphore.holders, '(' .. text(now_ms()), '+inf')
  for _, holder in ipairs(read_holders(semaphore, live)) do
    if holder.fence == wanted then
      local left = call('ZSCORE', semaphore.holders, holder.owner) - now_ms()
      vacate(semaphore, holder)
      note_break(channel, wanted, left)
      announce_vacancy(open_queue(k + 2), channel)
      return 1
    end
  end
  return 0
end)
