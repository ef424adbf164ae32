-- Replaces the ttl of a lock that this token holds.
--
-- Keys:   1 the lock
--         2 its fence
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 only for a renewal, which never shortens: the fence that the hold must have
-- Result: 1 extended, 0 not the holder; for a renewal that is not, that of lib/ending.lua
-- Cost:   O(1)
--include serve
--include lock

return serve(function(k, a, _, _, args)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]
  local token = ARGV[a + 1]
  local ttl = ARGV[a + 2]
  local channel = ARGV[a + 3]
  local renewed = args > 3 and ARGV[a + 4]

  -- A renewal needs the fence whoever holds the lock.
  local stored = renewed and call('MGET', key, fence_key)
  if not renewed and call('GET', key) ~= token then
    return 0
  end
  local fence, owned, claim, label_key = read_fence(fence_key, token, stored and (stored[2] or ''))
  local released = fence == renewed and not owned and claim == '-'
  if released then
    return 0
  elseif renewed and not (stored[1] == token and owned and fence == renewed) then
    --include ending
    return ending(channel, renewed, fence ~= '0' and fence, owned and fence == renewed)
  end
  local shortens = call('PTTL', key) > ttl + 0
  if renewed and shortens then
    return 1
  end
  call('PEXPIRE', key, ttl)
  if owned then
    local kept = string.format('%.0f', ttl + FENCE_GRACE_MS)
    call('PEXPIRE', fence_key, kept)
    if label_key then
      redis.pcall('PEXPIRE', label_key, kept)
    end
  end
  if shortens then
    wake_waiters(channel)
  end
  return 1
end)
