-- Says where some quotas stand, and changes nothing.
--
-- Keys:   1... the quotas' (lib/quota/core.lua)
-- Args:   1 their terms
-- Result: for each quota {its override or nil, units used, bonus units, ms until it is reset}
-- Cost:   O(1) a quota
--include serve
--include quota/core

return serve(function(k, a, _, keys)
  local quotas = quotas_of(ARGV[a + 1])

  local stored = values_of(k, keys)
  local rows = {}
  for i, quota in ipairs(quotas) do
    rows[i] = {false, 0, 0, 0}
    if read(quota, k, stored) then
      rows[i] = {quota.overridden or false, text(min(quota.used, MAX_EXACT)), text(quota.balance), quota.algorithm.wait(quota, 0)}
    end
  end
  return rows
end)
