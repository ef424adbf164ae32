-- Adds up one field of every hash that matches a pattern.
-- ARGV: pattern, field. Result: the sum.
local sum = 0
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
  sum = sum + redis.call('HGET', key, ARGV[2])
end
return sum
