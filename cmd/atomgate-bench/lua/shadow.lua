-- A take that is only watched: it is charged where it fits, and the caller counts where it does not.
-- KEYS: counter. ARGV: limit, window in ms, cost. Result: 1 if it fits, else 0.
local used = tonumber(redis.call('GET', KEYS[1]) or '0')
if used + ARGV[3] > tonumber(ARGV[1]) then return 0 end
redis.call('INCRBY', KEYS[1], ARGV[3])
if used == 0 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return 1
