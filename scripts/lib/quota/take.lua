-- Charges the quotas of one subject, all or none, and reports on them in one line of text.
--
-- A report is "<taken or checked> <cost>", then " <label> <outcome> <limit> <used> <reset ms>" for each quota.
--   label    its name; after "~" for a shadow, and before "@<member's hash>" for one that counts by member
--   outcome  if checked, ms until the take fits: 0 for now, -1 for never.
--            If taken, "-" for a shadow that would deny, and else its charge_word, or "+" without a receipt
--   used     the limit, less what remains, less the cost if taken
-- A report of "taken" is also what a receipt keeps, and has the form of those of quota_take.lua.
--include quota/core

local function row(quota, member, outcome, spent)
  local limit, used = quota.limit, quota.used
  local remaining = (used < 0 and limit or used < limit and limit - used or 0) + quota.bonus
  local shown_used = limit - (remaining < MAX_EXACT and remaining or MAX_EXACT) - spent
  local reset = quota.algorithm.wait(quota, 0)
  local label = quota.per_member and quota.label .. '@' .. member or quota.label
  return label .. ' ' .. outcome .. ' ' .. quota.limit_text .. ' ' .. texts[shown_used] .. ' ' .. texts[reset]
end

-- Every report of a call is gathered here, which spares Redis's collector.
local rows = {}

local function wait_of(quota)
  if quota.fits then
    return 0
  end
  local most = quota.limit - (quota.units - quota.bonus)
  -- A key is still alive when its PTTL is 0.
  return most < 0 and -1 or quota.algorithm.wait(quota, most) + 1
end

-- Reads the quotas, and returns whether the take is allowed.
local function weigh(quotas, k, stored, cost)
  local allowed = true
  for i = 1, #quotas do
    local quota = quotas[i]
    local known = read(quota, k, stored)
    local units, bonus = quota.calls and 1 or cost, quota.bonus
    local fits = known and (units - bonus <= quota.limit - quota.used or units <= bonus)
    quota.known, quota.units, quota.fits = known, units, fits
    allowed = allowed and (fits or quota.shadow)
  end
  return allowed
end

-- Returns the report on quotas that are not charged, and the longest wait.
local function decline(quotas, cost, member, writes)
  local n, longest = 2, 0
  rows[1], rows[2] = 'checked', texts[cost]
  for _, quota in ipairs(quotas) do
    if quota.known then
      if writes then
        quota.algorithm.tend(quota)
      end
      local wait = wait_of(quota)
      if not quota.shadow and longest >= 0 then
        longest = wait < 0 and wait or max(longest, wait)
      end
      n = n + 1
      rows[n] = row(quota, member, texts[wait], 0)
    end
  end
  return table.concat(rows, ' ', 1, n), longest
end

-- Returns a row's outcome.
local function charge_one(quota, cost, mark)
  local bonus = quota.fits and quota.bonus > 0 and spend_bonus(quota, quota.units) or 0
  local own = quota.fits and quota.units - bonus or 0
  local tag = '-'
  if own > 0 then
    tag = quota.algorithm.charge(quota, own, mark)
  else
    quota.algorithm.tend(quota)
  end
  return not quota.fits and '-' or mark and charge_word(tag, own, bonus, cost) or '+'
end

-- Charges quotas that weigh has allowed, and returns the report. A take that has a receipt passes a mark.
local function charge(quotas, cost, member, mark)
  local n = 2
  rows[1], rows[2] = 'taken', texts[cost]
  for i = 1, #quotas do
    local quota = quotas[i]
    if quota.known then
      n = n + 1
      rows[n] = row(quota, member, charge_one(quota, cost, mark), cost)
    end
  end
  return table.concat(rows, ' ', 1, n)
end
