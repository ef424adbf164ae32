-- Gives back what one take charged, to each of its windows that still runs.
--
-- Keys:   the receipt (see quota_take.lua), then for each quota that the take
--         may have charged: the quota, its window mark
-- Args:   the names of those quotas
-- Result: the units given back, or 0
-- Cost:   O(1) a quota
--include serve
--include integer

return serve(function(k, a, _, _, args)
  local receipt = KEYS[k + 1]
  local fingerprint, cost, charges = (call('GET', receipt) or ''):match('^(%S+) taken (%d+)(.*)$')
  if not fingerprint then
    return 0
  end
  local marks, due = {}, {}
  for name, mark in charges:gmatch(' (%S+) (%S+) %S+ %S+ %S+') do
    marks[name] = mark
  end
  for i = 1, args do
    local key, mark_key, mark = KEYS[k + 2 * i], KEYS[k + 2 * i + 1], marks[ARGV[a + i]]
    -- A quota that far outlives its mark was deleted by other code and has started again.
    if mark and call('GET', mark_key) == mark and (get_integer(key) or 0) - cost >= 0
      and call('PTTL', key) - call('PTTL', mark_key) < 1000 then
      due[#due + 1] = key
    end
  end
  if #due == 0 then
    return 0
  end
  call('SET', receipt, fingerprint .. ' refunded', 'PX', math.max(call('PTTL', receipt), 1))
  for _, key in ipairs(due) do
    call('DECRBY', key, cost)
  end
  return cost
end)
