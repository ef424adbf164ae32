-- Takes places in a semaphore in its turn, or restarts the ttl of those that this token holds.
--
-- Keys:   1-4 see lib/semaphore.lua
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 claim
--         5 "1" if free places may be taken
--         6 the label of OWNER, or ""
--         7 the cost; for ALL, one more than WHOLE. A waiter's id in the queue ends in "*<cost>" unless that is 1
--         8 the number of places
--         9... see lib/queue.lua
-- Result: {fence, 1 if newly taken or else 0, places still free}, or that of stay in lib/queue.lua
-- Cost:   O(log N) for N holders and waiters, and a step for each waiter ahead that the free places would serve
--include serve
--include semaphore
--include semaphore_places
--include queue

-- Each acquire adds one holder, so this keeps up. Expired ones slow the count only where some weigh more.
local MOST_FORGOTTEN, WAITERS_AT_ONCE = 16, 32

local function forget_expired(semaphore, now)
  local most = semaphore.weighted and READ_AT_ONCE or MOST_FORGOTTEN
  local expired = call('ZRANGEBYSCORE', semaphore.holders, '-inf', now, 'LIMIT', 0, most)
  if #expired > 0 then
    remove_holders(semaphore, read_holders(semaphore, expired))
  end
end

local function until_next_expiry(semaphore, now)
  local expiry = call('ZRANGEBYSCORE', semaphore.holders, '(' .. now, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  return expiry and expiry - now or -1
end

-- Returns whether this many places are enough for all waiters ahead of the caller.
local function serves_those_ahead(queue, places)
  queue.ahead = count_ahead(queue)
  places = places - queue.ahead
  for from = 0, queue.ahead - 1, WAITERS_AT_ONCE do
    for _, id in ipairs(call('ZRANGE', queue.key, from, math.min(from + WAITERS_AT_ONCE, queue.ahead) - 1)) do
      local cost = id:match('%*(%d+)$')
      if cost then
        queue.weighted = true
        places = places - (cost - 1)
      end
    end
    if places < 0 then
      break
    end
  end
  return places >= 0
end

-- It is has_turn of lib/queue.lua for waiters that have costs. spare is what would be free once the caller had its own.
local function has_places(queue, spare)
  if serves_those_ahead(queue, spare) then
    return true
  elseif queue.ahead == 0 then
    return false
  end
  drop_absent(queue, 0)
  return serves_those_ahead(queue, spare)
end

-- own is what is on record for the token, if anything, and holder what is to be.
local function record_holder(semaphore, own, holder)
  if holder.fence + 0 > semaphore.last + 0 then
    semaphore.last = holder.fence
  end
  call('HSET', semaphore.records, 'fence', semaphore.last, semaphore.owner, holder.fence .. ' ' .. holder.claim)
  if holder.weight > 1 or holder.label ~= '' then
    call('HSET', semaphore.records, semaphore.owner .. ':terms', holder.fence .. ' ' .. text(holder.weight) .. ' ' .. holder.label)
  end
  semaphore.extra = semaphore.extra + holder.weight - (own and own.weight or 1)
end

return serve(function(k, a, _, _, args)
  local semaphore = open_semaphore(k, ARGV[a + 1])
  local ttl = ARGV[a + 2] + 0
  local channel = ARGV[a + 3]
  local claim = ARGV[a + 4]
  local may_take = ARGV[a + 5] == '1'
  local label = ARGV[a + 6]
  local cost = ARGV[a + 7] + 0
  local most = ARGV[a + 8] + 0
  local queue = open_queue(k + 2, a + 8, args > 8)
  if cost > 1 then
    queue.weighted = true
    queue.id = queue.id and queue.id .. '*' .. ARGV[a + 7]
  end

  read_totals(semaphore)
  local now = text(now_ms())
  local held = semaphore.expiry and semaphore.own
  local needed = cost > WHOLE and most or cost
  local holder = {claim = claim, label = label, weight = cost > WHOLE and WHOLE + most or cost}
  local spare = 0
  if held then
    if math.min(held.weight, WHOLE + 1) ~= cost then
      return {err = 'ERR this token holds the semaphore at COST ' .. (held.weight > WHOLE and 'ALL' or text(held.weight)) .. '; send that, or release it first'}
    end
    holder = {fence = held.fence, claim = '-', label = label ~= '' and label or held.label, weight = held.weight}
  else
    -- Such a waiter would hold up the queue for nothing. A number of 0 closes the semaphore to all alike.
    if may_take and most > 0 and needed > most then
      return {err = 'ERR COST ' .. text(cost) .. ' can never fit, since the semaphore has a max of ' .. text(most) .. '; give less, or COST ALL'}
    end
    local free = most - weight_held(semaphore)
    spare = free - needed
    if free <= 0 or not may_take then
      return stay(queue, until_next_expiry(semaphore, now))
    elseif not has_places(queue, spare) then
      local refusal = stay(queue)
      -- A wait for several places can be long. While any is free, the sidecar's poll tries often enough to show that it lives.
      if queue.weighted then
        refusal[2] = until_next_expiry(semaphore, now)
      end
      return refusal
    end
  end
  holder.fence = holder.fence or text(math.max(semaphore.last + 1, now_us()))
  record_holder(semaphore, semaphore.own, holder)
  hold_for(semaphore, ttl, channel)
  forget_expired(semaphore, now)
  write_totals(semaphore)
  fit_expiry(semaphore)
  leave(queue, not held and spare == 0 and ttl or nil)
  return {holder.fence, held and 0 or 1, spare}
end)
