-- The guard that charges a take, and then lets a team's script run (see custom.lua).
--
-- Keys:   1... the quotas' (lib/quota/core.lua)
-- Args:   1 cost
--         2 the hashes of MEMBER and BY (lib/quota/take.lua)
--         3 the quotas' terms
-- Result: {1, the script's result}, or {0, ms to wait}
-- Note:   a report (lib/quota/take.lua)
-- Cost:   O(1) a quota
--include quota/take

return function(k, a, keys, proceed)
  local cost = ARGV[a + 1] + 0
  local hashes = ARGV[a + 2]
  local quotas = quotas_of(ARGV[a + 3])

  if not weigh(quotas, k, values_of(k, keys), cost) then
    local report, wait = decline(quotas, cost, hashes, true)
    return {0, wait}, false, report
  end
  local report = charge(quotas, cost, hashes)
  -- The take stays charged, so even a script that fails leaves a receipt: a resend must not be charged again.
  local ok, result = pcall(proceed)
  if not ok then
    return type(result) == 'table' and result.err and {err = result.err} or {err = tostring(result)}, true, report
  end
  return {1, result or false}, true, report
end
