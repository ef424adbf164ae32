-- Gives a lock to a token, or restarts its ttl if that is the holder. It needs lib/clock.lua.
--
-- Keys:   1 the lock
--         2 its fence
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 claim
-- Result: {fence, 1 if newly taken or else 0}
--include lock

local function take_lock(k, a, holder)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]
  local token = ARGV[a + 1]
  local ttl = ARGV[a + 2]
  local channel = ARGV[a + 3]
  local claim = ARGV[a + 4]

  local fence, owned = read_fence(fence_key, holder)
  if not owned then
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
end
