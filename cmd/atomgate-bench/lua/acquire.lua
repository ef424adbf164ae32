-- A lock with a fence.
-- KEYS: lock. ARGV: token, ttl in ms. Result: the fence, or nil if it is held.
-- The fence's key is built here because redis-benchmark cannot put the same
-- random number in two arguments.
if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return false end
local key = KEYS[1] .. '#fence'
local fence = redis.call('INCR', key)
redis.call('EXPIRE', key, '86400')
return fence
