-- Releases a lock that this token holds.
--
-- Keys:   1 the lock
--         2 its fence
-- Args:   1 token
--         2 wake-up channel
--         3 the claim that must still stand, "" for any
-- Result: 1 released, 0 not the holder, -1 the holder but the claim is gone
-- Cost:   O(1)
--include serve
--include lock

return serve(function(k, a)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]
  local token = ARGV[a + 1]
  local channel = ARGV[a + 2]
  local needed_claim = ARGV[a + 3]

  if call('GET', key) ~= token then
    return 0
  end
  local fence, owned, claim, label_key = read_fence(fence_key, token)
  if needed_claim ~= '' and not (owned and claim == needed_claim) then
    return -1
  end
  -- DEL comes first: Redis allows it when out of memory, and then lets the script finish.
  call('DEL', key)
  if owned then
    call('SET', fence_key, fence .. ' - -', 'PX', FENCE_GRACE_MS)
  end
  if label_key then
    redis.pcall('DEL', label_key)
  end
  wake_waiters(channel)
  return 1
end)
