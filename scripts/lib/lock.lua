-- A lock's fence key is "<fence> <SHA-1 of the holder's token> <claim>", with
-- "-" for an owner or claim that it no longer has.
--
-- A "+" before the claim says that the companion #owner has "<fence> <label>". No call declares that key: most locks
-- have none, and while a slot migrates Redis turns away a call that names an absent key. So it is used only by pcall.
--include hold

-- Returns the last fence, whether it was given to this token, its claim, and the key of its label if it has one.
local function read_fence(key, token, record)
  local fence, owner, mark, claim = (record or call('GET', key) or ''):match('^(%d+) (%S+) (%+?)(%S+)$')
  return fence or '0', token and owner == redis.sha1hex(token), claim, mark == '+' and key:gsub('fence$', 'owner')
end
