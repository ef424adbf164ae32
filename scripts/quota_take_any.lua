-- A take over quotas of any algorithm. quota_take.lua is cheaper where all are plain fixed ones.
--
-- Keys:   1... the quotas' (lib/quota/core.lua); with a request id, then the receipt
-- Args:   1 cost
--         2 "take" or "peek"
--         3 the hashes of MEMBER and BY (lib/quota/take.lua)
--         4 fingerprint, "" without a request id
--         5 receipt ttl in ms
--         6 the quotas' terms (lib/quota/core.lua), or "=" for those of the step before
-- Result: a report (lib/quota/take.lua)
-- Cost:   O(1) a quota
--include serve
--include quota/take

-- The steps of a run share its arguments, and what has been worked out from them.
local run, cost, writes, hashes, fingerprint, receipt_ttl, quotas

return serve(function(k, a, _, keys)
  if a ~= run then
    cost = ARGV[a + 1] + 0
    writes = ARGV[a + 2] == 'take'
    hashes = ARGV[a + 3]
    fingerprint = ARGV[a + 4]
    receipt_ttl = ARGV[a + 5]
    local terms = ARGV[a + 6]
    quotas = terms == '=' and quotas or quotas_of(terms)
    run = a
  end
  local receipt = fingerprint ~= '' and KEYS[k + keys]

  local stored = values_of(k, keys)
  if receipt and stored[keys] then
    --include quota/replay
    return replay(stored[keys], fingerprint, cost)
  end
  -- This reads the clock before any PTTL, so that their sum is never past a window's end.
  local mark = receipt and new_mark(receipt)
  if not (weigh(quotas, k, stored, cost) and writes) then
    return (decline(quotas, cost, hashes, writes))
  end
  local report = charge(quotas, cost, hashes, mark)
  if receipt then
    call('SET', receipt, fingerprint .. ' ' .. report, 'PX', receipt_ttl)
  end
  return report
end)
