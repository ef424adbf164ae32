-- Keeps the result of the latest run.
--
-- Keys:   1-4 see lib/once.lua
-- Args:   1 token
--         2 ms to keep it
--         3 wake-up channel
--         4 the result
-- Result: 1 if this token is the latest runner, else 0
-- Cost:   O(1)
--include serve
--include once
--include queue

return serve(function(k, a)
  local once = open_once(k, ARGV[a + 1])
  local keep = ARGV[a + 2]
  local channel = ARGV[a + 3]
  local result = ARGV[a + 4]

  if not once.latest then
    return 0
  end
  -- DEL comes first: Redis allows it when out of memory, and then lets the script finish.
  call('DEL', once.run)
  -- A resend writes too, or replicas that lack the first would count as having it.
  call('HSET', once.record, 'claim', '-')
  if not once.done then
    call('HSET', once.record, 'result', result)
    call('PEXPIRE', once.record, keep)
    announce_vacancy(open_queue(k + 2), channel)
  end
  return 1
end)
