-- The quotas of one subject, whatever their algorithms.
--
-- Terms: ";<name> <algorithm> <place of its first key> <limit> -<traits> <window>" for each quota.
--        A name ends in "@" if the quota counts by member, and in "@<word>:" if by another word.
--        The traits are any of, in this order: a adjustable, c counts calls, s shadow, r has the limit of
--        the take's receipt, v<where its value's hash starts among the call's>, b<ms of its block>.
-- Keys:  for each quota, those of its algorithm; then its override and its bonus, if it is adjustable; then its block, if it has one
--
-- An algorithm has a number of keys, and these operations. Only read may fail.
--   read(quota, stored)     sets quota.used, and quota.running if there is a count to reset
--   wait(quota, most)       ms until at most that many units are in use
--   charge(quota, units, mark, tag, held)
--                           adds units, and with a mark returns a tag that says where they went. To add
--                           to an earlier charge, it is also given that one's tag and what is held of it
--   held(quota, tag, units) how many units of a charge are still in use
--   release(quota, units, tag)
--                           gives back units that are held
--   tend(quota)             keeps the expiry of a count that is not charged in step with its terms
--include clock
--include integer
--include window
local MAX_EXACT = 2 ^ 53 - 1
local format, min, max, ceil = string.format, math.min, math.max, math.ceil
-- '%d' takes a third of the time of '%.0f', but has only 32 bits where Redis has.
local WHOLE = format('%d', 2 ^ 32) == '4294967296' and '%d' or '%.0f'

-- The steps of a merged call write much the same numbers. The embedded store's Lua would make an array as long
-- as any key from 1 to 2 ^ 26, so the larger of those numbers are kept apart, under their negatives.
local middling = {}
local texts = setmetatable({}, {__index = function(known, number)
  local key = number
  if number >= 1024 and number <= 2 ^ 26 then
    known, key = middling, -number
    if known[key] then
      return known[key]
    end
  end
  local written = format(number % 1 == 0 and number < 2 ^ 62 and WHOLE or '%.17g', number)
  known[key] = written
  return written
end})

local function do_nothing()
end

-- Redis makes a script's functions anew for each call, so only the algorithms in use are defined.
local function define(name)
  if name == 'sliding' then
    --include quota/sliding
    return sliding
  elseif name == 'bucket' then
    --include quota/bucket
    return bucket
  elseif name == 'balance' then
    --include quota/balance
    return balance
  elseif name == 'compact' then
    --include quota/compact
    return compact
  elseif name == 'zoned_member' then
    --include quota/zoned_member
    return member
  end
  --include quota/fixed
  if name == 'fixed' then
    return fixed
  end
  --include quota/zoned
  return zoned
end

-- The steps of a merged call mostly have the same terms. They share the tables, which read fills afresh.
local parsed = {}

local function quotas_of(terms)
  local quotas = parsed[terms]
  if quotas then
    return quotas
  end
  quotas = {}
  for name, algorithm, at, limit, adjustable, calls, shadow, recalls, by, block, window in
    terms:gmatch(';(%S+) (%S+) (%d+) (%d+) %-(a?)(c?)(s?)(r?)v?(%d*)b?(%d*) ([^;]*)') do
    local planned = limit + 0
    quotas[#quotas + 1] = {
      label = shadow == '' and name or '~' .. name, algorithm = define(algorithm), at = at + 0, window = window,
      planned_text = limit, limit_text = limit, planned = planned, limit = planned,
      adjustable = adjustable ~= '', calls = calls ~= '', shadow = shadow ~= '', recalls = recalls ~= '',
      by = by ~= '' and by + 0, block = block ~= '' and block,
      -- Naming these gives the table room for its later fields, which saves growing it.
      first = 0, used = 0, balance = 0, bonus = 0, running = false,
    }
  end
  parsed[terms] = quotas
  return quotas
end

local function values_of(k, keys)
  return keys > 0 and call('MGET', unpack(KEYS, k + 1, k + keys)) or {}
end

local function adjust(quota, override, balance)
  quota.overridden = override
  quota.limit_text = override and get_integer(KEYS[quota.first + quota.algorithm.keys]) or quota.planned_text
  quota.limit = override and quota.limit_text + 0 or quota.planned
  quota.balance = balance and get_integer(KEYS[quota.first + quota.algorithm.keys + 1]) + 0 or 0
  quota.bonus = override == '0' and 0 or quota.balance
end

-- A block's key holds its length, so that one which a reload has shortened ends sooner.
local function read_block(quota, k, stored)
  local at = quota.at + quota.algorithm.keys + (quota.adjustable and 2 or 0)
  quota.block_key = KEYS[k + at]
  local left = stored[at] and call('PTTL', quota.block_key) - max(stored[at] - quota.block, 0)
  quota.blocked = left and left >= 0 and left
end

-- stored has the values of the keys from KEYS[k + 1] on. quota.bonus is the part of quota.balance that may be spent,
-- and quota.blocked the ms that are left of a block.
-- Returns false for a shadow that cannot be read, since a shadow never causes an error.
local function read(quota, k, stored, protected)
  if quota.shadow and not protected then
    return (pcall(read, quota, k, stored, true))
  end
  local at, algorithm = quota.at, quota.algorithm
  quota.first = k + at
  if quota.adjustable then
    adjust(quota, stored[at + algorithm.keys], stored[at + algorithm.keys + 1])
  end
  if quota.block then
    read_block(quota, k, stored)
  end
  algorithm.read(quota, stored)
  return true
end

local function add_bonus(quota, units)
  local key = KEYS[quota.first + quota.algorithm.keys + 1]
  local balance = min(quota.balance + units, MAX_EXACT)
  if balance > 0 then
    call('SET', key, texts[balance])
  else
    call('DEL', key)
  end
  quota.balance = balance
  quota.bonus = quota.overridden == '0' and 0 or balance
end

-- Spends bonus on the units that the limit has no room for, and returns how much.
local function spend_bonus(quota, units)
  local spent = min(units - max(quota.limit - quota.used, 0), quota.bonus)
  if spent <= 0 then
    return 0
  end
  add_bonus(quota, -spent)
  return spent
end

-- A mark names one life of a count, so that a refund can tell it from any after an expiry or a reset.
-- No life ends within a script call, but the clock alone would not do: it can stand still in a transaction.
local call_mark

local function new_mark(seed)
  call_mark = call_mark or redis.sha1hex(texts[now_us()] .. seed):sub(1, 16)
  return call_mark
end

-- How a receipt says what one quota was charged. A released sidecar gives cost back to each quota
-- whose word is its window's mark, so the bare tag is only for a charge of exactly that.
local function charge_word(tag, own, bonus, cost)
  if own == cost and own > 0 and bonus == 0 then
    return tag
  end
  return tag .. '/' .. texts[own] .. '/' .. texts[bonus]
end
