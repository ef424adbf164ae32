-- Takes a lock, or restarts the ttl of one that this token holds.
--
-- Keys:   the lock, its fence
-- Args:   token, ttl in ms, wake-up channel, claim, "1" if a free lock may be taken
-- Result: {fence, 1 if newly taken or else 0}, or {0, ms that the lock has left, negative if unknown}
-- Cost:   O(1)
--include serve
--include clock
--include lock

return serve(function(k, a)
  local key, fence_key, token, ttl, claim = KEYS[k + 1], KEYS[k + 2], ARGV[a + 1], ARGV[a + 2], ARGV[a + 4]
  local holder = call('GET', key)
  if holder ~= token and (holder or ARGV[a + 5] ~= '1') then
    return {0, call('PTTL', key)}
  end
  local fence, owned = read_fence(fence_key, token)
  if not (holder and owned) then
    fence = text(math.max(fence + 1, now_us()))
  end
  local shortened = holder and call('PTTL', key) > ttl + 0
  call('SET', key, token, 'PX', ttl)
  call('SET', fence_key, fence .. ' ' .. redis.sha1hex(token) .. ' ' .. (holder and '-' or claim), 'PX', text(ttl + FENCE_GRACE_MS))
  if shortened then
    wake_waiters(ARGV[a + 3])
  end
  return {fence, holder and 0 or 1}
end)
