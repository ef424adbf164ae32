-- Adds numbered members to a board. Their scores are scattered, because a skip
-- list built in order lies in memory as no live one does.
-- KEYS: board. ARGV: first member, how many, the board's final size.
local first, count, size = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
for i = first, first + count - 1 do
  redis.call('ZADD', KEYS[1], i * 618041 % size, string.format('%012d', i))
end
