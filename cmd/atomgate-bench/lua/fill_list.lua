-- Fills a list with equal elements.
-- KEYS: list. ARGV: how many, and the length of each.
local element = string.rep('x', ARGV[2])
for _ = 1, ARGV[1] do
  redis.call('RPUSH', KEYS[1], element)
end
