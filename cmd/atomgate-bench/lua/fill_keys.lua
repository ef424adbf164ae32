-- Stores one value under numbered keys, for an hour.
-- ARGV: the text before the number, the text after it, how many, the value.
local prefix, suffix, count, value = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
for i = 0, count - 1 do
  redis.call('SET', prefix .. string.format('%012d', i) .. suffix, value, 'EX', '3600')
end
