-- Gives a lock to a token, or restarts its ttl if that is the holder. It needs lib/clock.lua.
-- A holder keeps its label unless it gives another. Returns {fence, 1 if newly taken or else 0}.
--include lock

local function take_lock(ask, holder, label)
  local key, fence_key, token, ttl = ask.key, ask.fence_key, ask.token, ask.ttl
  local fence, owned, _, label_key = read_fence(fence_key, holder)
  if not owned then
    fence = text(math.max(fence + 1, now_us()))
  end
  local shortened = holder and call('PTTL', key) > ttl + 0
  call('SET', key, token, 'PX', ttl)
  local claim = holder and '-' or ask.claim
  local kept = text(ttl + FENCE_GRACE_MS)
  if label and label ~= '' then
    claim = '+' .. claim
    redis.pcall('SET', fence_key:gsub('fence$', 'owner'), fence .. ' ' .. label, 'PX', kept)
  elseif owned and label_key then
    claim = '+' .. claim
    redis.pcall('PEXPIRE', label_key, kept)
  end
  call('SET', fence_key, fence .. ' ' .. redis.sha1hex(token) .. ' ' .. claim, 'PX', kept)
  if shortened then
    wake_waiters(ask.channel)
  end
  return {fence, holder and 0 or 1}
end
