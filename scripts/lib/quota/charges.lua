-- Finds what a take was charged from its receipt, which is a report of lib/quota/take.lua.
-- Once it is settled, its cost is only the unit of its charge words, and it ends in " settled:<cost>:<difference>".
-- After a refund that found nothing to give back, it ends in " settled:".
--include quota/core

-- Returns the fingerprint, the cost and the rest, or nil for a take that is unknown or refunded.
local function open_receipt(receipt)
  return (call('GET', receipt) or ''):match('^(%S+) taken (%d+)(.*)$')
end

local function lacking(name, cause)
  error({err = 'ERR this take charged the quota ' .. name .. ', ' .. cause .. '; nothing was changed'})
end

-- Returns the quota of a charge, read; or nil for one that may be passed over.
local function find_quota(charge, quotas, member, k, stored, lenient)
  local name, hash = charge.label:match('^~?([^@]+)@?(.*)$')
  local quota = quotas[name]
  local same_count = quota and hash == (quota.per_member and member or '')
  -- The first release passed over a plain quota that the config had dropped.
  local forgivable = lenient and hash == '' and charge.word:find('^%x+$')
  if same_count and (quota.adjustable or charge.bonus == 0) then
    if quota.recalls then
      set_plan(quota, charge.standing:match('%d+'))
    end
    return read(quota, k, stored) and quota or nil
  elseif charge.shadow or forgivable then
    return nil
  elseif same_count then
    lacking(name, 'whose bonus it spent, and which is no longer adjustable')
  elseif hash ~= '' then
    lacking(name, "for a member, so it needs that quota and the take's own MEMBER")
  end
  lacking(name, "so it needs the take's own AND, and that quota as it was declared")
end

-- Returns a charge for each row. One that is still to be reckoned with has its quota, and what is held of it.
local function charges_of(rows, cost, terms, member, k, lenient)
  local quotas = {}
  for _, quota in ipairs(quotas_of(terms)) do
    quotas[quota.name] = quota
  end
  -- A refund names many keys, and reads few.
  local stored = setmetatable({}, {__index = function(_, at)
    return call('GET', KEYS[k + at])
  end})
  local charges = {}
  for label, word, standing in rows:gmatch(' (%S+) (%S+)( %S+ %S+ %S+)') do
    local tag, own, bonus = word:match('^(.*)/(.*)/(.*)$')
    local charge = {
      label = label, word = word, standing = standing, shadow = label:find('^~'),
      tag = tag or word, own = (own or cost) + 0, bonus = (bonus or 0) + 0,
    }
    local quota = word ~= '-' and find_quota(charge, quotas, member, k, stored, lenient)
    if quota then
      charge.quota = quota
      charge.held = quota.algorithm.held(quota, charge.tag, charge.own)
    end
    charges[#charges + 1] = charge
  end
  return charges
end

local function give_back(charge, own, bonus)
  if own > 0 then
    charge.quota.algorithm.release(charge.quota, own, charge.tag)
  end
  if bonus > 0 then
    add_bonus(charge.quota, bonus)
  end
end
