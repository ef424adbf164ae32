-- Takes a lock, or restarts the ttl of one that this token holds.
--
-- Keys:   1 the lock
--         2 its fence
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 claim
--         5 "1" if a free lock may be taken
-- Result: {fence, 1 if newly taken or else 0}, or {0, ms that the lock has left, negative if unknown}
-- Cost:   O(1)
--include serve
--include clock
--include lock

return serve(function(k, a)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]
  local token = ARGV[a + 1]
  local ttl = ARGV[a + 2]
  local channel = ARGV[a + 3]
  local claim = ARGV[a + 4]
  local may_take = ARGV[a + 5] == '1'

  local holder = call('GET', key)
  if holder ~= token and (holder or not may_take) then
    local left = call('PTTL', key)
    return {0, left}
  end
  local fence, owned = read_fence(fence_key, token)
  if not (holder and owned) then
    fence = text(math.max(fence + 1, now_us()))
  end
  local shortened = holder and call('PTTL', key) > ttl + 0
  call('SET', key, token, 'PX', ttl)
  local record = fence .. ' ' .. redis.sha1hex(token) .. ' ' .. (holder and '-' or claim)
  call('SET', fence_key, record, 'PX', text(ttl + FENCE_GRACE_MS))
  if shortened then
    wake_waiters(channel)
  end
  return {fence, holder and 0 or 1}
end)
