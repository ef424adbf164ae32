-- Pays a spin's prize into a wallet. Its takes guard has already charged the spin, in this same step.
--
-- Keys:   the wallet, an integer string; a missing one is empty
-- Args:   the prize
-- Result: the new balance
-- Cost:   O(1)
local wallet, prize = KEYS[1], ARGV[1]

return redis.call('INCRBY', wallet, prize)
