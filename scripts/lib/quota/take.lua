-- Charges the quotas of one subject, all or none, and reports on them in one line of text.
--
-- A report is "<taken or checked> <cost>", then " <label> <outcome> <limit> <used> <reset ms>" for each quota.
--   label    its name; after "~" for a shadow, and before "@<member's hash>" for one that counts by member
--   outcome  if checked, ms until the take fits: 0 for now, -1 for never.
--            If taken, "-" for a shadow that would deny, and else its charge_word, or "+" without a receipt
--   used     the limit, less what remains, less the cost if taken
-- A report of "taken" is also what a receipt keeps, and has the form of those of quota_take.lua.
--include quota/core

local function label_of(quota, member)
  local label = quota.per_member and quota.name .. '@' .. member or quota.name
  return quota.shadow and '~' .. label or label
end

local function row(quota, member, outcome, spent)
  local limit = quota.limit
  local remaining = min(max(min(limit - quota.used, limit), 0) + quota.bonus, MAX_EXACT)
  local reset = quota.algorithm.wait(quota, 0)
  return format(' %s %s %s %s %s', label_of(quota, member), outcome, quota.limit_text, text(limit - remaining - spent), text(reset))
end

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
    quota.known = try_read(quota, k, stored)
    quota.units = quota.calls and 1 or cost
    quota.fits = quota.known and quota.units <= max(quota.limit - quota.used, 0) + quota.bonus
    allowed = allowed and (quota.fits or quota.shadow)
  end
  return allowed
end

-- Returns the report on quotas that are not charged, and the longest wait.
local function decline(quotas, cost, member, writes)
  local report, longest = 'checked ' .. text(cost), 0
  for _, quota in ipairs(quotas) do
    if quota.known then
      if writes then
        quota.algorithm.tend(quota)
      end
      local wait = wait_of(quota)
      if not quota.shadow and longest >= 0 then
        longest = wait < 0 and wait or max(longest, wait)
      end
      report = report .. row(quota, member, text(wait), 0)
    end
  end
  return report, longest
end

local function charge_one(quota, cost, mark)
  local bonus = quota.adjustable and spend_bonus(quota, quota.units) or 0
  local own = quota.units - bonus
  local tag = '-'
  if own > 0 then
    tag = quota.algorithm.charge(quota, own, mark)
  else
    quota.algorithm.tend(quota)
  end
  return mark and charge_word(tag, own, bonus, cost) or '+'
end

-- Charges quotas that weigh has allowed, and returns the report. A take that has a receipt passes a mark.
local function charge(quotas, cost, member, mark)
  local report = 'taken ' .. text(cost)
  for i = 1, #quotas do
    local quota = quotas[i]
    if quota.fits then
      report = report .. row(quota, member, charge_one(quota, cost, mark), cost)
    elseif quota.known then
      quota.algorithm.tend(quota)
      report = report .. row(quota, member, '-', cost)
    end
  end
  return report
end
