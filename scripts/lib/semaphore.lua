-- Keys: 1 the holders, a sorted set of the SHA-1 of each token by its expiry in ms since 1970
--       2 a hash of "<fence> <claim>" for each of them, and the last fence as "fence"
--       3-4 see lib/queue.lua
--include clock
--include hold

local function open_semaphore(k, token)
  local semaphore = {holders = KEYS[k + 1], records = KEYS[k + 2], owner = redis.sha1hex(token)}
  local expiry = call('ZSCORE', semaphore.holders, semaphore.owner)
  if expiry and expiry + 0 > now_ms() then
    semaphore.expiry = expiry + 0
    semaphore.fence, semaphore.claim = (call('HGET', semaphore.records, semaphore.owner) or ''):match('^(%d+) (%S+)$')
  end
  return semaphore
end

-- Both keys last as long as the longest hold.
local function fit_expiry(semaphore)
  local last = call('ZRANGE', semaphore.holders, -1, -1, 'WITHSCORES')[2]
  local left = math.max((last or 0) - now_ms(), 0)
  call('PEXPIRE', semaphore.holders, text(left + 1))
  call('PEXPIRE', semaphore.records, text(left + FENCE_GRACE_MS))
end

local function hold_for(semaphore, ttl, channel)
  local expiry = now_ms() + ttl
  call('ZADD', semaphore.holders, text(expiry), semaphore.owner)
  if expiry < (semaphore.expiry or 0) then
    wake_waiters(channel)
  end
end
