-- Turns a take into one of another cost, once.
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

-- A quota is settled as it counted at the take. A cost of 1 does not show that, and fits either way.
local function counts_calls(charge, taken)
  return charge.own + charge.bonus ~= taken or taken == 1 and charge.quota.calls
end

-- receipt is the value of key. Returns the true cost less the take's, as text; or false for a take that is unknown or refunded.
local function settle(key, receipt, cost, terms, hashes, k)
  local fingerprint, taken, rows = open_receipt(receipt)
  if not fingerprint or rows:find(' settled:$') then
    return false
  end
  local settled, first_reply = rows:match(' settled:(%d+):(%S+)$')
  if settled then
    return settled + 0 == cost and first_reply or error({err = 'ERR this take was already settled, at a cost of ' .. settled})
  end

  local difference = cost - taken
  -- This reads the clock before any PTTL, so that their sum is never past a window's end.
  local mark = difference > 0 and new_mark('settle ' .. key)
  local charges = charges_of(rows, taken, terms, hashes, k)
  local due = {}
  for _, charge in ipairs(charges) do
    local quota = charge.quota
    if quota and not counts_calls(charge, taken + 0) then
      if difference < 0 then
        check_bonus(charge)
      elseif difference > 0 and quota.window == '' and quota.left == -1 then
        lacking(charge.label, "which is not declared and whose window has ended, so it needs the take's LIMIT and WINDOW")
      end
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
  call('SET', key, fingerprint .. ' ' .. rewrite(charges, cost, difference), 'KEEPTTL')
  return text(difference)
end
