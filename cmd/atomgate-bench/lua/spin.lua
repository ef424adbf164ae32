-- The spin that an application writes for itself.
-- KEYS: counter. ARGV: limit, window in seconds. Result: 1 allowed, 0 denied.
local used = tonumber(redis.call('GET', KEYS[1]) or '0')
if used >= tonumber(ARGV[1]) then return 0 end
if redis.call('INCR', KEYS[1]) == 1 then redis.call('EXPIRE', KEYS[1], ARGV[2]) end
return 1
