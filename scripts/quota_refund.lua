-- Gives back what one take is still charged.
--
-- Keys:   1 the receipt (lib/quota/charges.lua)
--         2... those of each quota that the take may have charged (lib/quota/core.lua)
-- Args:   1 to 3 as for quota_settle.lua
-- Result: the most units that a quota got back; a shadow counts only if all are shadows
-- Cost:   O(1) a quota
--include serve
--include quota/core
--include quota/charges

return serve(function(k, a)
  local receipt = KEYS[k + 1]
  local hashes = ARGV[a + 1]
  local terms = ARGV[a + 2] .. ARGV[a + 3]

  local fingerprint, cost, rows = open_receipt(call('GET', receipt))
  if not fingerprint then
    return 0
  end
  local charges = charges_of(rows, cost, terms, hashes, k + 1)
  local most, most_enforced = 0, nil
  for _, charge in ipairs(charges) do
    local units = 0
    if charge.quota then
      check_bonus(charge)
      units = ceil(charge.held) + charge.bonus
    end
    most = max(most, units)
    if not charge.shadow then
      most_enforced = max(most_enforced or 0, units)
    end
  end
  if most == 0 then
    -- A resend of the take still gets its reply, but a settle must charge nothing more.
    if not rows:find(' settled:%S*$') then
      call('SET', receipt, fingerprint .. ' taken ' .. cost .. rows .. ' settled:', 'KEEPTTL')
    end
    return 0
  end
  call('SET', receipt, fingerprint .. ' refunded', 'KEEPTTL')
  for _, charge in ipairs(charges) do
    if charge.quota then
      give_back(charge, charge.held, charge.bonus)
    end
  end
  return text(most_enforced or most)
end)
