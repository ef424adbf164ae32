-- A take of one bucket that may be of units which have yet to refill. Shadows may come with it.
--
-- Keys:   1... the quotas' (lib/quota/core.lua)
-- Args:   1 cost
--         2 the longest wait, in ms
--         3 the hashes of MEMBER and BY (lib/quota/take.lua)
--         4 the quotas' terms
-- Result: {ms until the units are there, a report (lib/quota/take.lua)}
-- Cost:   O(1) a quota
--
-- Reserved units raise the level above the limit, so whoever comes later waits behind them.
--include serve
--include quota/take

local function enforced(quotas)
  for _, quota in ipairs(quotas) do
    if not quota.shadow then
      return quota
    end
  end
end

-- Returns the ms until a take that does not fit is due, or nil if it cannot be reserved.
local function due_in(quota)
  local own = quota.units - quota.bonus
  if quota.blocked or own > quota.limit or quota.level + own > MAX_EXACT then
    return nil
  end
  return ceil((quota.level + own - quota.limit) / quota.algorithm.drain_with(quota, own) / 1000)
end

return serve(function(k, a, _, keys)
  local cost = ARGV[a + 1] + 0
  local longest = ARGV[a + 2] + 0
  local hashes = ARGV[a + 3]
  local quotas = quotas_of(ARGV[a + 4])

  local due = 0
  if not weigh(quotas, k, values_of(k, keys), cost) then
    local quota = enforced(quotas)
    quota.reserves = true
    due = due_in(quota)
    if not due or due > longest then
      return {'0', (decline(quotas, cost, hashes, true))}
    end
    quota.fits = true
  end
  return {text(due), charge(quotas, cost, hashes)}
end)
