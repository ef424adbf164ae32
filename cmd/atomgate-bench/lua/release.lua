-- The usual compare and delete.
-- KEYS: lock. ARGV: token. Result: 1 released, 0 not the holder.
if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end
return 0
