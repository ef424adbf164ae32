-- Empties the counts of some quotas, and ends their blocks. Their overrides and bonus units stay.
--
-- Keys:   1... the quotas' (lib/quota/core.lua)
-- Args:   1 their terms
-- Result: 1 if any had a count or a block, else 0
-- Cost:   O(1) a quota
--include serve
--include quota/core

return serve(function(k, a, _, keys)
  local quotas = quotas_of(ARGV[a + 1])

  local stored = values_of(k, keys)
  local running = false
  for _, quota in ipairs(quotas) do
    running = read(quota, k, stored) and (quota.running or quota.blocked) or running
  end
  for _, quota in ipairs(quotas) do
    call('DEL', unpack(KEYS, quota.first, quota.first + quota.algorithm.keys - 1))
    if quota.block then
      call('DEL', quota.block_key)
    end
  end
  return running and 1 or 0
end)
