-- Keys: 1 the holders, a sorted set of the SHA-1 of each token by its expiry in ms since 1970
--       2 a hash of "<fence> <claim>" for each of them, and the last fence as "fence". A holder with a label or of
--         several places also has "<fence> <weight> <label>" as "<SHA-1>:terms". For "extra" see lib/semaphore_places.lua
--       3-4 see lib/queue.lua
--include clock
--include hold

local READ_AT_ONCE = 500

local function semaphore_at(k)
  return {holders = KEYS[k + 1], records = KEYS[k + 2]}
end

-- Returns what is recorded of each of these members. Terms with another fence were left by an earlier hold.
local function read_holders(semaphore, owners)
  local holders = {}
  for from = 1, #owners, READ_AT_ONCE do
    local fields = {}
    for i = from, math.min(from + READ_AT_ONCE - 1, #owners) do
      fields[#fields + 1] = owners[i]
      fields[#fields + 1] = owners[i] .. ':terms'
    end
    local stored = call('HMGET', semaphore.records, unpack(fields))
    for i = 1, #fields, 2 do
      local fence, claim = (stored[i] or ''):match('^(%d+) (%S+)$')
      local stamp, weight, label = (stored[i + 1] or ''):match('^(%d+) (%d+) (.*)$')
      if not stamp or stamp ~= fence then
        weight, label = 1, ''
      end
      holders[#holders + 1] = {owner = fields[i], fence = fence, claim = claim, weight = weight + 0, label = label}
    end
  end
  return holders
end

-- own is set if the token is among the holders, and expiry if it has not expired there.
local function open_semaphore(k, token)
  local semaphore = semaphore_at(k)
  semaphore.owner = redis.sha1hex(token)
  local expiry = call('ZSCORE', semaphore.holders, semaphore.owner)
  if expiry then
    semaphore.own = read_holders(semaphore, {semaphore.owner})[1]
    semaphore.expiry = expiry + 0 > now_ms() and expiry + 0
  end
  return semaphore
end

-- Both keys outlast the longest hold alike. Were the holders to go first, nothing would remove their records.
local function fit_expiry(semaphore)
  local last = call('ZRANGE', semaphore.holders, -1, -1, 'WITHSCORES')[2]
  local kept = text(math.max((last or 0) - now_ms(), 0) + FENCE_GRACE_MS)
  call('PEXPIRE', semaphore.holders, kept)
  call('PEXPIRE', semaphore.records, kept)
end

local function hold_for(semaphore, ttl, channel)
  local expiry = now_ms() + ttl
  call('ZADD', semaphore.holders, text(expiry), semaphore.owner)
  if expiry < (semaphore.expiry or 0) then
    wake_waiters(channel)
  end
end
