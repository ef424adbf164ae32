-- Records usage that has happened: it settles the take of its request id, or else stands for that take.
--
-- Keys:   as for quota_settle.lua
-- Args:   1 to 4 as for quota_settle.lua
--         5 the least ttl of the receipt, in ms
-- Result: the cost, as text
-- Cost:   O(1) a quota
--include serve
--include quota/take
--include quota/settle

-- Charges the whole cost, whether it fits or not, and returns the rows of a report.
local function overdraw(quotas, k, cost, hashes, mark)
  local stored = values_on_demand(k)
  for _, quota in ipairs(quotas) do
    quota.known = read(quota, k, stored)
  end
  local n = 0
  for _, quota in ipairs(quotas) do
    if quota.known then
      local added = {quota = quota, tag = '-', own = 0, bonus = 0, held = 0}
      add_excess(added, quota.calls and 0 or cost, mark)
      n = add_row(n, quota, hashes, charge_word(added.tag, added.own, added.bonus, cost), 0)
    end
  end
  return n > 0 and ' ' .. table.concat(words, ' ', 1, n) or ''
end

return serve(function(k, a)
  local key = KEYS[k + 1]
  local hashes = ARGV[a + 1]
  local named = ARGV[a + 2]
  local terms = named .. ARGV[a + 3]
  local cost = ARGV[a + 4]
  local keep = ARGV[a + 5]

  local receipt = call('GET', key)
  if not receipt then
    -- This reads the clock before any PTTL, so that their sum is never past a window's end.
    local mark = new_mark(key)
    local rows = overdraw(quotas_of(named), k + 1, cost + 0, hashes, mark)
    call('SET', key, '* taken ' .. cost .. rows .. ' settled:' .. cost .. ':0', 'PX', keep)
    return cost
  end
  local _, taken, rows = open_receipt(receipt)
  if rows and rows:find(' settled:') then
    -- The usage of another member must not pass as a repeat.
    charges_of(rows, taken, terms, hashes, k + 1)
  end
  if not settle(key, receipt, cost + 0, terms, hashes, k + 1) then
    return {err = 'ERR this ID was refunded; charge with a new one'}
  end
  if call('PTTL', key) < keep + 0 then
    call('PEXPIRE', key, keep)
  end
  return cost
end)
