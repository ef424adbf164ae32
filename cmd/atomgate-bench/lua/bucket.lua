-- A take from a token bucket.
-- KEYS: bucket. ARGV: limit, window in ms, cost. Result: as quota.lua.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local limit, cost = tonumber(ARGV[1]), tonumber(ARGV[3])
local rate = limit / ARGV[2]
local stored = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens = stored[1] and math.min(limit, stored[1] + (now - stored[2]) * rate) or limit
if tokens < cost then
  return {0, limit, tokens, (cost - tokens) / rate, (limit - tokens) / rate}
end
tokens = tokens - cost
local reset = math.ceil((limit - tokens) / rate)
redis.call('HSET', KEYS[1], 'tokens', tokens, 'at', now)
redis.call('PEXPIRE', KEYS[1], reset)
return {1, limit, tokens, 0, reset}
