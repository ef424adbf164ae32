-- Ends the hold of a lock that has this fence, whoever has it.
--
-- Keys:   1 the lock
--         2 its fence
-- Args:   1 the fence
--         2 wake-up channel
-- Result: 1 broken, 0 that hold is gone
-- Cost:   O(1)
--include serve
--include lock
--include ending

return serve(function(k, a)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]
  local wanted = ARGV[a + 1]
  local channel = ARGV[a + 2]

  local fence, owned, _, label_key = read_fence(fence_key, call('GET', key))
  if not owned or fence ~= wanted then
    return 0
  end
  local left = call('PTTL', key)
  -- DEL comes first: Redis allows it when out of memory, and then lets the script finish.
  call('DEL', key)
  call('SET', fence_key, fence .. ' - broken', 'PX', FENCE_GRACE_MS)
  if label_key then
    redis.pcall('DEL', label_key)
  end
  note_break(channel, fence, left)
  wake_waiters(channel)
  return 1
end)
