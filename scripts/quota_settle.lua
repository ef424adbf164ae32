-- Turns a take into one of another cost, once.
--
-- Keys:   1 the receipt (lib/quota/charges.lua)
--         2... the quotas' (lib/quota/core.lua)
-- Args:   1 the member's hash, or ""
--         2 the quotas' terms
--         3 the true cost
-- Result: the true cost less the take's, as text; or nil for a take that is unknown or refunded
-- Cost:   O(1) a quota
--include serve
--include quota/charges

local function add_excess(charge, excess, mark)
  local quota = charge.quota
  local bonus = spend_bonus(quota, excess)
  -- A debt stops growing where numbers stop being exact.
  local own = min(excess - bonus, MAX_EXACT - quota.used)
  charge.bonus = charge.bonus + bonus
  if own > 0 then
    charge.tag = quota.algorithm.charge(quota, own, mark, charge.tag, charge.held)
    charge.own = charge.held + own
  end
end

local function return_shortfall(charge, shortfall)
  local bonus = min(shortfall, charge.bonus)
  local own = min(shortfall - bonus, charge.own)
  give_back(charge, min(own, charge.held), bonus)
  charge.bonus = charge.bonus - bonus
  charge.own = charge.own - own
end

-- A released sidecar refunds one amount to all quotas. That is the true cost, unless every window has ended and holds only the excess.
local function rewrite(charges, cost, difference)
  local common = difference > 0 and difference or cost
  for _, charge in ipairs(charges) do
    if charge.own == cost then
      common = cost
    end
  end
  local rows = {}
  for i, charge in ipairs(charges) do
    local word = charge.word == '-' and '-' or charge_word(charge.tag, charge.own, charge.bonus, common)
    rows[i] = ' ' .. charge.label .. ' ' .. word .. charge.standing
  end
  return format('taken %.0f%s settled:%.0f:%.0f', common, table.concat(rows), cost, difference)
end

return serve(function(k, a)
  local receipt = KEYS[k + 1]
  local member = ARGV[a + 1]
  local terms = ARGV[a + 2]
  local cost = ARGV[a + 3] + 0

  local fingerprint, taken, rows = open_receipt(receipt)
  if not fingerprint or rows:find(' settled:$') then
    return false
  end
  local settled, first_reply = rows:match(' settled:(%d+):(%S+)$')
  if settled then
    return settled + 0 == cost and first_reply or {err = 'ERR this take was already settled, at a cost of ' .. settled}
  end

  local difference = cost - taken
  -- This reads the clock before any PTTL, so that their sum is never past a window's end.
  local mark = difference > 0 and new_mark('settle ' .. receipt)
  local charges = charges_of(rows, taken, terms, member, k + 1, false)
  local due = {}
  for _, charge in ipairs(charges) do
    local quota = charge.quota
    if quota and difference > 0 and quota.window == '' and quota.left == -1 then
      lacking(quota.name, "which is not declared and whose window has ended, so it needs the take's LIMIT and WINDOW")
    elseif quota and not quota.calls then
      due[#due + 1] = charge
    end
  end
  for _, charge in ipairs(due) do
    if difference > 0 then
      add_excess(charge, difference, mark)
    else
      return_shortfall(charge, -difference)
    end
  end
  call('SET', receipt, fingerprint .. ' ' .. rewrite(charges, cost, difference), 'KEEPTTL')
  return text(difference)
end)
