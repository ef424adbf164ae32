-- Replaces the ttl of a lock that this token holds.
--
-- Keys:   1 the lock
--         2 its fence
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
-- Result: 1 extended, 0 not the holder
-- Cost:   O(1)
--include serve
--include lock

return serve(function(k, a)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]
  local token = ARGV[a + 1]
  local ttl = ARGV[a + 2]
  local channel = ARGV[a + 3]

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
    wake_waiters(channel)
  end
  return 1
end)
