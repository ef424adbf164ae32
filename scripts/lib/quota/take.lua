-- Charges the quotas of one subject, all or none, and reports on them in one line of text.
--
-- A report is "<taken or checked> <cost>", then " <label> <outcome> <limit> <used> <reset ms>" for each quota.
--   label    its name; after "~" for a shadow, and before the hash of its value if it counts by a word
--   outcome  if checked, ms until the take fits: 0 for now, -1 for never.
--            If taken, "-" for a shadow that would deny, and else its charge_word, or "+" without a receipt
--   used     the limit, less what remains, less the cost if taken
-- A report of "taken" is also what a receipt keeps, and has the form of those of quota_take.lua.
--
-- hashes are those of the call's values of MEMBER and BY, of 16 digits each.
--include quota/core

-- The words of each report of a call are gathered here, which spares Redis's collector.
local words = {}

-- Puts a row after the first n words, and returns how many there are then.
local function add_row(n, quota, hashes, outcome, spent)
  local limit, used = quota.limit, quota.used
  local remaining = (used < 0 and (quota.algorithm.prepaid and -used or limit) or used < limit and limit - used or 0) + quota.bonus
  words[n + 1] = quota.by and quota.label .. (#hashes == 16 and hashes or hashes:sub(quota.by, quota.by + 15)) or quota.label
  words[n + 2] = outcome
  words[n + 3] = quota.limit_text
  words[n + 4] = texts[limit - (remaining < MAX_EXACT and remaining or MAX_EXACT) - spent]
  words[n + 5] = texts[quota.algorithm.wait(quota, 0)]
  return n + 5
end

-- Returns the ms until the take fits a quota, or -1. One that is denied for want of units starts the quota's block.
local function wait_of(quota, writes)
  local wait = 0
  if not quota.fits then
    local most = quota.limit - (quota.units - quota.bonus)
    if most < 0 then
      return -1
    end
    -- A key is still alive when its PTTL is 0.
    wait = quota.algorithm.wait(quota, most) + 1
    if quota.block and writes and not quota.blocked then
      call('SET', quota.block_key, quota.block, 'PX', quota.block)
      quota.blocked = quota.block + 0
    end
  end
  return quota.blocked and max(wait, quota.blocked + 1) or wait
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
    allowed = allowed and (fits and not quota.blocked or quota.shadow)
  end
  return allowed
end

-- Returns the report on quotas that are not charged, and the longest wait.
local function decline(quotas, cost, hashes, writes)
  local n, longest = 2, 0
  words[1], words[2] = 'checked', texts[cost]
  for _, quota in ipairs(quotas) do
    if quota.known then
      if writes then
        quota.algorithm.tend(quota)
      end
      local wait = wait_of(quota, writes)
      if not quota.shadow and longest >= 0 then
        longest = wait < 0 and wait or max(longest, wait)
      end
      n = add_row(n, quota, hashes, texts[wait], 0)
      if quota.blocked then
        -- Nothing remains until the block ends.
        words[n - 1], words[n] = quota.limit_text, texts[max(words[n] + 0, quota.blocked)]
      end
    end
  end
  return table.concat(words, ' ', 1, n), longest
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
local function charge(quotas, cost, hashes, mark)
  local n = 2
  words[1], words[2] = 'taken', texts[cost]
  for i = 1, #quotas do
    local quota = quotas[i]
    if quota.known then
      n = add_row(n, quota, hashes, charge_one(quota, cost, mark), cost)
    end
  end
  return table.concat(words, ' ', 1, n)
end
