-- Starts a run in its turn, unless the work is done or another token is at it.
--
-- Keys:   1-4 see lib/once.lua
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 claim
--         5 "1" if a run may be started
--         6 the label of OWNER, or ""
--         7 the hash of the caller's check, or ""
--         8 ms for which a run is remembered past its ttl
--         9... see lib/queue.lua
-- Result: {fence, 1 if newly started or else 0}, {-1, the result}, or that of stay in lib/queue.lua.
--         A waiter's try shares its connection, so for a result of more than 1 KiB it gets only {-1}
-- Cost:   O(log N) for N waiters
--include serve
--include once
--include queue

return serve(function(k, a, _, _, args)
  local once = open_once(k, ARGV[a + 1])
  local ttl = ARGV[a + 2] + 0
  local channel = ARGV[a + 3]
  local claim = ARGV[a + 4]
  local may_start = ARGV[a + 5] == '1'
  local label = ARGV[a + 6]
  local check = ARGV[a + 7]
  local memory = ARGV[a + 8]
  local queue = open_queue(k + 2, a + 8, args > 8)

  if check ~= '' and once.check and check ~= once.check then
    return {err = 'ERR this name was already used with another CHECK; use a new one for a new request'}
  elseif once.done then
    leave(queue)
    if queue.id and call('HSTRLEN', once.record, 'result') > 1024 then
      return {-1}
    end
    return {-1, call('HGET', once.record, 'result')}
  end
  local resent = once.running and once.latest
  if not resent then
    if once.running or not may_start then
      return stay(queue, once.left)
    elseif not has_turn(queue, 1) then
      return stay(queue)
    end
  end
  local fence = resent and once.fence or text(math.max((once.fence or 0) + 1, now_us()))
  if not resent then
    call('HSET', once.record, 'prior', once.last_owner or '')
  end
  call('HSET', once.record, 'owner', once.owner, 'fence', fence, 'claim', resent and '-' or claim)
  if check ~= '' then
    call('HSET', once.record, 'check', check)
  end
  if label ~= '' then
    call('HSET', once.record, 'label', fence .. ' ' .. label)
  end
  run_for(once, ttl, memory, channel)
  leave(queue, ttl)
  return {fence, resent and 0 or 1}
end)
