-- Counts a semaphore's places. It needs lib/semaphore.lua.
--
-- A holder's weight is its places. That of COST ALL is WHOLE plus the number then in force, which is more than any number.
-- While some weigh more than 1, the field "extra" is "<the sum of what they weigh more> <members> <last fence>".
-- The last two show whether other code has added or removed a holder since, and then the sum is made anew.
local WHOLE = 10000

local function extra_of(holders)
  local extra = 0
  for _, holder in ipairs(holders) do
    extra = extra + holder.weight - 1
  end
  return extra
end

local function stamp_of(semaphore)
  return call('ZCARD', semaphore.holders) .. ' ' .. semaphore.last
end

local function read_totals(semaphore)
  local fields = call('HMGET', semaphore.records, 'fence', 'extra')
  semaphore.last = fields[1] or '0'
  semaphore.weighted = fields[2]
  local extra, stamp = (fields[2] or ''):match('^(%d+) (.*)$')
  if extra and stamp ~= stamp_of(semaphore) then
    extra = extra_of(read_holders(semaphore, call('ZRANGE', semaphore.holders, 0, -1)))
  end
  semaphore.extra = (extra or 0) + 0
end

local function write_totals(semaphore)
  if semaphore.extra > 0 then
    call('HSET', semaphore.records, 'extra', text(semaphore.extra) .. ' ' .. stamp_of(semaphore))
  elseif semaphore.weighted then
    call('HDEL', semaphore.records, 'extra')
  end
end

-- Returns the weight of all live holders.
local function weight_held(semaphore)
  local now = text(now_ms())
  local live = call('ZCOUNT', semaphore.holders, '(' .. now, '+inf')
  if live == 0 or semaphore.extra == 0 then
    return live
  end
  return live + semaphore.extra - extra_of(read_holders(semaphore, call('ZRANGEBYSCORE', semaphore.holders, '-inf', now)))
end

local function remove_holders(semaphore, holders)
  local owners, fields = {}, {}
  for i, holder in ipairs(holders) do
    owners[i] = holder.owner
    fields[2 * i - 1] = holder.owner
    fields[2 * i] = holder.owner .. ':terms'
  end
  -- ZREM comes first: Redis allows it when out of memory, and then lets the script finish.
  call('ZREM', semaphore.holders, unpack(owners))
  call('HDEL', semaphore.records, unpack(fields))
  semaphore.extra = semaphore.extra - extra_of(holders)
end

local function vacate(semaphore, holder)
  read_totals(semaphore)
  remove_holders(semaphore, {holder})
  write_totals(semaphore)
  fit_expiry(semaphore)
end
