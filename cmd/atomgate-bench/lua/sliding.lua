-- One call against a sliding window, kept as a log, with a subject's own limit and bonus.
-- KEYS: log, override, bonus. ARGV: limit, window in ms, request id. Result: as quota.lua.
local time = redis.call('TIME')
local now, window = time[1] * 1000 + math.floor(time[2] / 1000), tonumber(ARGV[2])
local own = redis.call('MGET', KEYS[2], KEYS[3])
local limit, bonus = tonumber(own[1] or ARGV[1]), tonumber(own[2] or '0')
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - window)
local used = redis.call('ZCARD', KEYS[1])
if used < limit then
  redis.call('ZADD', KEYS[1], now, ARGV[3])
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
elseif bonus > 0 then
  redis.call('DECR', KEYS[3])
else
  return {0, limit, 0, window, window}
end
return {1, limit, math.max(limit - used, 0) + bonus - 1, 0, window}
