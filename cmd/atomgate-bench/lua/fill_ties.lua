-- Adds numbered members of one score to a board with ties: first, as if they had come in a scattered order.
-- KEYS: board. ARGV: first member, how many, the board's final size.
local first, count, size = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
for i = first, first + count - 1 do
  local member = string.format('%012d', i * 618041 % size)
  local stamp = string.format('%.0f', 5e13 + redis.call('HINCRBY', KEYS[1] .. '#places', '', -1))
  redis.call('ZADD', KEYS[1], 0, member)
  redis.call('ZADD', KEYS[1] .. '#index', 0, stamp .. member)
  redis.call('HSET', KEYS[1] .. '#places', member, stamp)
end
