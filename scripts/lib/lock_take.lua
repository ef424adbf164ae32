-- Gives a lock to a token, or restarts its ttl if that is the holder. It needs lib/clock.lua.
-- Returns {fence, 1 if newly taken or else 0}.
--include lock

local function take_lock(ask, holder)
  local key, fence_key, token, ttl = ask.key, ask.fence_key, ask.token, ask.ttl
  local fence, owned = read_fence(fence_key, holder)
  if not owned then
    fence = text(math.max(fence + 1, now_us()))
  end
  local shortened = holder and call('PTTL', key) > ttl + 0
  call('SET', key, token, 'PX', ttl)
  local record = fence .. ' ' .. redis.sha1hex(token) .. ' ' .. (holder and '-' or ask.claim)
  call('SET', fence_key, record, 'PX', text(ttl + FENCE_GRACE_MS))
  if shortened then
    wake_waiters(ask.channel)
  end
  return {fence, holder and 0 or 1}
end
