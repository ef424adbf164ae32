-- Gives back what one take charged, to each of its windows that still runs.
--
-- Keys:   1 the receipt (see quota_take.lua)
--         2... for each quota that the take may have charged: the quota, its window mark
-- Args:   1... the names of those quotas
-- Result: the units given back, or 0
-- Cost:   O(1) a quota
--include serve
--include integer

local function refundable(quota, mark, cost)
  if call('GET', quota.mark_key) ~= mark then
    return false
  end
  local used = get_integer(quota.key) or 0
  if used - cost < 0 then
    return false
  end
  -- A quota that far outlives its mark was deleted by other code and has started again.
  return call('PTTL', quota.key) - call('PTTL', quota.mark_key) < 1000
end

return serve(function(k, a, _, _, args)
  local receipt = KEYS[k + 1]
  local quotas = {}
  for i = 1, args do
    quotas[i] = {key = KEYS[k + 2 * i], mark_key = KEYS[k + 2 * i + 1], name = ARGV[a + i]}
  end

  local stored = call('GET', receipt) or ''
  local fingerprint, cost, charges = stored:match('^(%S+) taken (%d+)(.*)$')
  if not fingerprint then
    return 0
  end
  local marks = {}
  for name, mark in charges:gmatch(' (%S+) (%S+) %S+ %S+ %S+') do
    marks[name] = mark
  end
  local due = {}
  for _, quota in ipairs(quotas) do
    local mark = marks[quota.name]
    if mark and refundable(quota, mark, cost) then
      due[#due + 1] = quota.key
    end
  end
  if #due == 0 then
    return 0
  end
  local receipt_ttl = math.max(call('PTTL', receipt), 1)
  call('SET', receipt, fingerprint .. ' refunded', 'PX', receipt_ttl)
  for _, key in ipairs(due) do
    call('DECRBY', key, cost)
  end
  return cost
end)
