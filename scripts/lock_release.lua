-- Releases a lock that this token holds.
--
-- Keys:   the lock, its fence
-- Args:   token, wake-up channel, the claim that must still stand ("" for any)
-- Result: 1 released, 0 not the holder, -1 the holder but the claim is gone
-- Cost:   O(1)
--include serve
--include lock

return serve(function(k, a)
  local key, fence_key, token, needed = KEYS[k + 1], KEYS[k + 2], ARGV[a + 1], ARGV[a + 3]
  if call('GET', key) ~= token then
    return 0
  end
  local fence, owned, claim = read_fence(fence_key, token)
  if needed ~= '' and not (owned and claim == needed) then
    return -1
  end
  -- DEL comes first: Redis allows it when out of memory, and then lets the script finish.
  call('DEL', key)
  if owned then
    call('SET', fence_key, fence .. ' - -', 'PX', FENCE_GRACE_MS)
  end
  wake_waiters(ARGV[a + 2])
  return 1
end)
