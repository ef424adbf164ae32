-- An increment with a ceiling.
-- KEYS: counter. ARGV: ceiling. Result: the new value, or nil at the ceiling.
if tonumber(redis.call('GET', KEYS[1]) or '0') >= tonumber(ARGV[1]) then return false end
return redis.call('INCR', KEYS[1])
