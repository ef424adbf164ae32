-- Adds units to a bonus or a balance, or takes them back.
--
-- Keys:   1 the bonus or the balance
--         2 the receipt
-- Args:   1 units
--         2 fingerprint
--         3 receipt ttl in ms
--         4 1 if it may go below 0, or else 0
-- Result: the new balance, as text
-- Cost:   O(1)
--
-- The receipt keeps the result.
--include serve
--include integer
--include receipt

return serve(function(k, a)
  local key = KEYS[k + 1]
  local receipt = KEYS[k + 2]
  local units = ARGV[a + 1] + 0
  local fingerprint = ARGV[a + 2]
  local receipt_ttl = ARGV[a + 3]
  local signed = ARGV[a + 4] == '1'

  local kept = recall(receipt, fingerprint)
  if kept then
    return kept
  end
  local balance = (get_integer(key) or 0) + units
  if not signed then
    balance = math.max(balance, 0)
  end
  if balance >= 2 ^ 53 then
    return {err = 'ERR the balance would be above 9007199254740991 (2^53-1)'}
  elseif balance <= -2 ^ 53 then
    return {err = 'ERR the debt would be above 9007199254740991 (2^53-1)'}
  end
  local result = string.format('%.0f', balance)
  remember(receipt, fingerprint, receipt_ttl, result)
  if balance ~= 0 then
    call('SET', key, result)
  else
    call('DEL', key)
  end
  return result
end)
