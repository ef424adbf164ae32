-- The one fair queue of locks, semaphores and once-records. It needs lib/clock.lua and lib/hold.lua.
--
-- Keys: 1 the waiters, a sorted set of "<sidecar>:<number>" by ticket: the microsecond of the first try
--       2 a sorted set of when each sidecar last tried, in ms; and as "due", when a turn is next free
-- Args: none for a caller that does not wait. Else
--       1 the waiter's id
--       2 its ticket, "" at the first try
--       3 "1" if its sidecar has no earlier waiter
--       4 ms until it stops waiting
--
-- Idle waiters write nothing. While a turn is free, each live sidecar tries every RETRY_MS,
-- so those that stay silent for PATIENCE_MS from when it was due are all dropped together.
local RETRY_MS, PATIENCE_MS, MOST_DROPPED, DAY_MS = 40, 800, 1000, 86400000

local function open_queue(k, a, waits)
  local queue = {key = KEYS[k + 1], seen = KEYS[k + 2], ticket = ''}
  if waits then
    queue.id = ARGV[a + 1]
    queue.ticket = ARGV[a + 2]
    queue.first = ARGV[a + 3] == '1'
    queue.patience = ARGV[a + 4] + PATIENCE_MS
    queue.sidecar = queue.id:match('^[^:]*')
  end
  return queue
end

local function note(queue, name, ms)
  if call('ZADD', queue.seen, text(ms), name) == 1 then
    -- A queue that never empties would otherwise remember every sidecar that ever ran.
    call('ZREMRANGEBYSCORE', queue.seen, '-inf', text(now_ms() - DAY_MS))
    call('PEXPIRE', queue.seen, call('PTTL', queue.key))
  end
end

local function noted(queue, name)
  local ms = call('ZSCORE', queue.seen, name)
  return ms and ms + 0
end

-- Returns the first waiter and its sidecar, or nil.
local function head_of(queue)
  local head = call('ZRANGE', queue.key, 0, 0)[1]
  return head, head and head:match('^[^:]*')
end

local function count_ahead(queue)
  if queue.ticket == '' then
    return call('ZCARD', queue.key)
  end
  return call('ZRANK', queue.key, queue.id) or call('ZCOUNT', queue.key, '-inf', '(' .. queue.ticket)
end

-- Notes that a turn has been free since then at least, and returns since when it is known to be.
local function note_vacancy(queue, since)
  local due = math.min(noted(queue, 'due') or since, since)
  note(queue, 'due', due)
  return due
end

local function announce_vacancy(queue, channel)
  if call('EXISTS', queue.key) == 1 then
    note_vacancy(queue, now_ms())
    wake_waiters(channel)
  end
end

local function drop_absent(queue, free_for)
  local silence = now_ms() - PATIENCE_MS
  if note_vacancy(queue, now_ms() - free_for) <= silence then
    call('ZREMRANGEBYSCORE', queue.seen, '-inf', text(silence))
    note(queue, 'due', silence)
  end
  for _ = 1, MOST_DROPPED do
    local head, sidecar = head_of(queue)
    local own = sidecar == queue.sidecar
    local left_behind = own and queue.first and head ~= queue.id
    if not head or not (left_behind or (not own and not noted(queue, sidecar))) then
      return
    end
    call('ZREM', queue.key, head)
  end
end

-- Returns whether one of the free turns is the caller's. free_for(), if given, says for how many ms one has surely been free.
local function has_turn(queue, free, free_for)
  queue.ahead = count_ahead(queue)
  if queue.ahead >= free then
    drop_absent(queue, free_for and free_for() or 0)
    queue.ahead = count_ahead(queue)
  end
  return queue.ahead < free
end

-- Takes the caller out of the queue. One that took its turn says for how long.
local function leave(queue, ttl)
  if queue.ticket == '' or call('ZREM', queue.key, queue.id) == 0 then
    return
  end
  if call('EXISTS', queue.key) == 0 then
    call('DEL', queue.seen)
  elseif ttl and queue.ahead == 0 then
    note(queue, 'due', now_ms() + ttl)
  end
end

-- A caller that overtook the queue must not put off the dropping of a silent first waiter.
local function postpone(queue, busy_for)
  local due = noted(queue, 'due')
  local _, sidecar = head_of(queue)
  if not due or due > now_ms() or (noted(queue, sidecar) or 0) >= due then
    note(queue, 'due', now_ms() + (busy_for < 0 and DAY_MS or busy_for))
  end
end

-- Keeps a waiter's place, or gives it back. busy_for is the ms until a turn is free, negative if unknown; or nil if one is.
-- Returns {0, ms until another try is worth it, the ticket, 1 if the waiter had been dropped}.
local function stay(queue, busy_for)
  if not queue.id then
    return {0, busy_for or RETRY_MS}
  end
  local ticket = queue.ticket ~= '' and queue.ticket or text(now_us())
  local added = call('ZADD', queue.key, ticket, queue.id) == 1
  if added and call('PTTL', queue.key) < queue.patience then
    call('PEXPIRE', queue.key, text(queue.patience))
    call('PEXPIRE', queue.seen, text(queue.patience))
  end
  note(queue, queue.sidecar, now_ms())
  if busy_for then
    postpone(queue, busy_for)
  end
  return {0, busy_for or RETRY_MS, ticket, added and queue.ticket ~= '' and 1 or 0}
end
