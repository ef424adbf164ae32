-- Turns a take into one of another cost, once.
--
-- Keys:   1 the receipt (lib/quota/charges.lua)
--         2... the quotas' (lib/quota/core.lua)
-- Args:   1 the hashes of MEMBER and BY (lib/quota/take.lua)
--         2 the terms of the quotas that the call names
--         3 those of the other declared quotas (lib/quota/charges.lua)
--         4 the true cost
-- Result: the true cost less the take's, as text; or nil for a take that is unknown or refunded
-- Cost:   O(1) a quota
--include serve
--include quota/core
--include quota/settle

return serve(function(k, a)
  local key = KEYS[k + 1]
  local hashes = ARGV[a + 1]
  local terms = ARGV[a + 2] .. ARGV[a + 3]
  local cost = ARGV[a + 4] + 0

  return settle(key, call('GET', key), cost, terms, hashes, k + 1)
end)
