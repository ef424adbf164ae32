-- Keys: 1 an empty string that exists while a run's ttl lasts
--       2 the record, a hash of the latest run's owner (the SHA-1 of its token), fence, claim and
--         check, of the latest label as "<fence> <label>", of the prior run's owner, and of the result once it is done
--       3-4 see lib/queue.lua
--include clock
--include hold

local function open_once(k, token)
  local once = {run = KEYS[k + 1], record = KEYS[k + 2], owner = redis.sha1hex(token)}
  local fields = call('HMGET', once.record, 'owner', 'fence', 'claim', 'check')
  once.last_owner = fields[1]
  once.latest = fields[1] == once.owner
  once.fence = fields[2]
  once.claim = fields[3]
  once.check = fields[4]
  once.done = call('HEXISTS', once.record, 'result') == 1
  once.left = call('PTTL', once.run)
  once.running = once.left ~= -2
  return once
end

-- The record outlives the run by memory ms, so that a slow runner can still finish.
local function run_for(once, ttl, memory, channel)
  -- PEXPIRE comes first: Redis allows it when out of memory, and then lets the script finish.
  call('PEXPIRE', once.record, text(ttl + memory))
  call('SET', once.run, '', 'PX', text(ttl))
  if once.left > ttl then
    wake_waiters(channel)
  end
end

-- Leaves only the fence.
local function forget(once)
  call('DEL', once.run, once.record)
  call('HSET', once.record, 'fence', once.fence)
  call('PEXPIRE', once.record, FENCE_GRACE_MS)
end
