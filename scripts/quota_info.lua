-- Says where some quotas stand, and changes nothing.
--
-- Keys:   1... the quotas' (lib/quota/core.lua)
-- Args:   1 their terms
-- Result: for each quota {its override or nil, units used, granted units, ms until it is reset}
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
      local used = quota.algorithm.prepaid and 0 or min(quota.used, MAX_EXACT)
      local reset = max(quota.algorithm.wait(quota, 0), quota.blocked or 0)
      rows[i] = {quota.overridden or false, text(used), text(quota.balance), reset}
    end
  end
  return rows
end)
