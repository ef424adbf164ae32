-- Takes coins from a wallet if the balance covers them.
--
-- Keys:   the wallet, an integer string; a missing one is empty
-- Args:   the amount
-- Result: the new balance, exact up to 2^53; or nil, and no change, if it is too low
-- Cost:   O(1)
local wallet, amount = KEYS[1], ARGV[1]

local balance = tonumber(redis.call('GET', wallet) or '0')
if not balance then
  return redis.error_reply('ERR the wallet holds a value that is not an integer')
end
if balance < tonumber(amount) then
  return false
end
return redis.call('DECRBY', wallet, amount)
