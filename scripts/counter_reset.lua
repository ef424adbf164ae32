-- Removes a counter.
--
-- Keys:   1 the counter
--         2 the receipt, with a request id
-- Args:   1 fingerprint, "" without a request id
--         2 receipt ttl in ms
-- Result: the value that it had, as text
-- Cost:   O(1)
--
-- The receipt keeps that value.
--include serve
--include integer
--include receipt

return serve(function(k, a)
  local key = KEYS[k + 1]
  local fingerprint = ARGV[a + 1]
  local receipt_ttl = ARGV[a + 2]
  local receipt = fingerprint ~= '' and KEYS[k + 2]

  local kept = receipt and recall(receipt, fingerprint)
  if kept then
    return kept
  end
  local value = get_integer(key) or '0'
  -- A Redis that is out of memory refuses the receipt, and must do so before the value is gone.
  if receipt then
    remember(receipt, fingerprint, receipt_ttl, value)
  end
  call('DEL', key)
  return value
end)
