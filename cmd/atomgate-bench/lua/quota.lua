-- A take of one unit, with the reply of QUOTA.TAKE.
-- KEYS: counter. ARGV: limit, window in ms.
-- Result: allowed, limit, remaining, retry after in ms, reset in ms.
local limit = tonumber(ARGV[1])
local used = tonumber(redis.call('GET', KEYS[1]) or '0')
if used >= limit then
  local left = redis.call('PTTL', KEYS[1])
  return {0, limit, 0, left, left}
end
if redis.call('INCR', KEYS[1]) == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return {1, limit, limit - used - 1, 0, redis.call('PTTL', KEYS[1])}
