-- Finds what a take was charged from its receipt, which is a report of lib/quota/take.lua.
-- Once it is settled, its cost is only the unit of its charge words, and it ends in " settled:<cost>:<difference>".
-- After a refund that found nothing to give back, it ends in " settled:".
--
-- Its terms are those of lib/quota/core.lua, and ";<name> " for each declared quota whose keys the call lacks.
-- The script includes lib/quota/core.lua first.

-- Returns the fingerprint, the cost and the rest, or nil for a take that is unknown or refunded.
local function open_receipt(receipt)
  return (receipt or ''):match('^(%S+) taken (%d+)(.*)$')
end

local function lacking(label, cause)
  error({err = 'ERR this take charged the quota ' .. label:match('[^~@]+') .. ', ' .. cause .. '; nothing was changed'})
end

-- Stands for values_of in a call that names many keys, and reads few.
local function values_on_demand(k)
  return setmetatable({}, {__index = function(_, at)
    return call('GET', KEYS[k + at])
  end})
end

-- Says what a call must give to reach the count that a label names.
local function needs(label)
  local word = label:match('@(.*):')
  if word then
    return 'by ' .. word .. ", so it needs that quota and the take's own BY " .. word
  elseif label:find('@') then
    return "for a member, so it needs that quota and the take's own MEMBER"
  end
  return "so it needs the take's own AND, or AND " .. label .. ' if a group that held it is gone'
end

-- Returns the quota of a charge, read; or nil for a shadow that is out of reach, or a count that is no longer declared.
local function find_quota(charge, terms, hashes, k, stored)
  local name, hash = charge.label:match('^~?([^@]+@?[^:]*:)(.*)$')
  if not name then
    name, hash = charge.label:match('^~?([^@]+@?)(.*)$')
  end
  local start = terms:find(';' .. name .. ' ', 1, true)
  if not start then
    return nil
  end
  local quota = quotas_of(terms:match('^;[^;]*', start))[1]
  if not quota or quota.by and hash ~= hashes:sub(quota.by, quota.by + 15) then
    return not charge.shadow and lacking(charge.label, needs(charge.label))
  end
  if quota.recalls then
    -- Other steps share the quota's table.
    local limit = charge.standing:match('%d+')
    quota = setmetatable({planned_text = limit, limit_text = limit, planned = limit + 0, limit = limit + 0}, {__index = quota})
  end
  return read(quota, k, stored) and quota
end

-- Returns a charge for each row. One that is still to be reckoned with has its quota, and what is held of it.
local function charges_of(rows, cost, terms, hashes, k)
  local stored = values_on_demand(k)
  local charges = {}
  for label, word, standing in rows:gmatch(' (%S+) (%S+)( %S+ %S+ %S+)') do
    local tag, own, bonus = word:match('^(.*)/(.*)/(.*)$')
    local charge = {
      label = label, word = word, standing = standing, shadow = label:find('^~'),
      tag = tag or word, own = (own or cost) + 0, bonus = (bonus or 0) + 0,
    }
    local quota = word ~= '-' and find_quota(charge, terms, hashes, k, stored)
    if quota then
      charge.quota = quota
      charge.held = quota.algorithm.held(quota, charge.tag, charge.own)
    end
    charges[#charges + 1] = charge
  end
  return charges
end

-- Comes before any write, for a charge that is to give units back.
local function check_bonus(charge)
  if charge.bonus == 0 or charge.quota.adjustable then
    return
  elseif not charge.shadow then
    lacking(charge.label, 'whose bonus it spent, and which is no longer adjustable')
  end
  charge.bonus = 0
end

local function give_back(charge, own, bonus)
  if own > 0 then
    charge.quota.algorithm.release(charge.quota, own, charge.tag)
  end
  if bonus > 0 then
    add_bonus(charge.quota, bonus)
  end
end
