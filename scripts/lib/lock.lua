-- A lock's fence key is "<fence> <SHA-1 of the holder's token> <claim>", with
-- "-" for an owner or claim that it no longer has.
--include hold

-- Returns the last fence, whether it was given to this token, and its claim.
local function read_fence(key, token)
  local fence, owner, claim = (call('GET', key) or ''):match('^(%d+) (%S+) (%S+)$')
  return fence or '0', token and owner == redis.sha1hex(token), claim
end
