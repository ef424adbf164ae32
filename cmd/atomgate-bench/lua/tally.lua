-- Reads every key that matches a pattern.
-- ARGV: pattern. Result: how many, and the sum and the greatest of the numbers.
local keys, sum, most = redis.call('KEYS', ARGV[1]), 0, 0
for _, key in ipairs(keys) do
  local n = tonumber(redis.call('GET', key)) or 0
  sum, most = sum + n, math.max(most, n)
end
return {#keys, sum, most}
