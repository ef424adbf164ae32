-- Replaces the ttl of a lock that this token holds.
--
-- Keys:   the lock, its fence
-- Args:   token, ttl in ms, wake-up channel
-- Result: 1 extended, 0 not the holder
-- Cost:   O(1)
--include serve
--include lock

return serve(function(k, a)
  local key, fence_key, token, ttl = KEYS[k + 1], KEYS[k + 2], ARGV[a + 1], ARGV[a + 2]
  if call('GET', key) ~= token then
    return 0
  end
  local _, owned = read_fence(fence_key, token)
  local shortened = call('PTTL', key) > ttl + 0
  call('PEXPIRE', key, ttl)
  if owned then
    call('PEXPIRE', fence_key, string.format('%.0f', ttl + FENCE_GRACE_MS))
  end
  if shortened then
    wake_waiters(ARGV[a + 3])
  end
  return 1
end)
