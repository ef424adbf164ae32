-- Takes a place in a semaphore in its turn, or restarts the ttl of one that this token holds.
--
-- Keys:   1-4 see lib/semaphore.lua
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 claim
--         5 "1" if a free place may be taken
--         6 the most holders
--         7... see lib/queue.lua
-- Result: {fence, 1 if newly taken or else 0, places still free}, or that of stay in lib/queue.lua
-- Cost:   O(log N) for N holders and waiters
--include serve
--include semaphore
--include queue

-- Each acquire adds one holder, so this keeps up.
local MOST_FORGOTTEN = 16

local function forget_expired(semaphore, now)
  local expired = call('ZRANGEBYSCORE', semaphore.holders, '-inf', now, 'LIMIT', 0, MOST_FORGOTTEN)
  if #expired > 0 then
    call('ZREM', semaphore.holders, unpack(expired))
    call('HDEL', semaphore.records, unpack(expired))
  end
end

local function until_next_expiry(semaphore, now)
  local expiry = call('ZRANGEBYSCORE', semaphore.holders, '(' .. now, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  return expiry and expiry - now or -1
end

return serve(function(k, a, _, _, args)
  local semaphore = open_semaphore(k, ARGV[a + 1])
  local ttl = ARGV[a + 2] + 0
  local channel = ARGV[a + 3]
  local claim = ARGV[a + 4]
  local may_take = ARGV[a + 5] == '1'
  local most = ARGV[a + 6] + 0
  local queue = open_queue(k + 2, a + 6, args > 6)

  local now = text(now_ms())
  local held = semaphore.expiry
  local free = held and 0 or most - call('ZCOUNT', semaphore.holders, '(' .. now, '+inf')
  if not held then
    if free <= 0 or not may_take then
      return stay(queue, until_next_expiry(semaphore, now))
    elseif not has_turn(queue, free) then
      return stay(queue)
    end
  end
  local last = (call('HGET', semaphore.records, 'fence') or 0) + 0
  local fence = semaphore.fence or text(math.max(last + 1, now_us()))
  call('HSET', semaphore.records, 'fence', text(math.max(last, fence + 0)), semaphore.owner, fence .. ' ' .. (held and '-' or claim))
  hold_for(semaphore, ttl, channel)
  forget_expired(semaphore, now)
  fit_expiry(semaphore)
  leave(queue, free == 1 and ttl or nil)
  return {fence, held and 0 or 1, math.max(free - 1, 0)}
end)
