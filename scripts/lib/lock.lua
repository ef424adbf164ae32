-- A lock's fence key is "<fence> <SHA-1 of the holder's token> <claim>", with
-- "-" for an owner or claim that it no longer has. The claim names the one
-- attempt that took the lock and may give it up; a re-acquire clears it.
--
-- It outlives the lock by a minute, so that fences rise even if the clock steps back.
local FENCE_GRACE_MS = 60000

-- Returns the last fence, whether it was given to this token, and its claim.
local function read_fence(key, token)
  local fence, owner, claim = (call('GET', key) or ''):match('^(%d+) (%S+) (%S+)$')
  return fence or '0', token and owner == redis.sha1hex(token), claim
end

-- A user without channels must still be able to release; waiters also poll.
local function wake_waiters(channel)
  redis.pcall('PUBLISH', channel, '')
end
