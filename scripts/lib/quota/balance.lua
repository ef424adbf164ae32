-- Prepaid units, which only grants add to. Its limit is 0, so credit is a negative number of units in use.
--
-- Keys:   1 the balance, negative in debt
-- Window: ""
-- Tag:    "balance"
local balance = {keys = 1, prepaid = true, tend = do_nothing}

function balance.read(quota)
  quota.balance = (get_integer(KEYS[quota.first]) or 0) + 0
  quota.used = 0 - quota.balance
end

function balance.wait()
  return 0
end

function balance.charge(quota, units)
  quota.used = max(quota.used + units, -MAX_EXACT)
  if quota.used == 0 then
    call('DEL', KEYS[quota.first])
  else
    call('SET', KEYS[quota.first], texts[-quota.used])
  end
  return 'balance'
end

function balance.held(_, tag, units)
  return tag == 'balance' and units or 0
end

function balance.release(quota, units)
  balance.charge(quota, -units)
end
