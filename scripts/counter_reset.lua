-- Removes a counter.
--
-- Keys:   the counter; with a request id, then the receipt
-- Args:   fingerprint ("" without an id), receipt ttl in ms
-- Result: the value that it had, as text
-- Cost:   O(1)
--
-- The receipt keeps that value.
--include serve
--include integer
--include receipt

return serve(function(k, a)
  local key, receipt, fingerprint = KEYS[k + 1], KEYS[k + 2], ARGV[a + 1]
  local kept = fingerprint ~= '' and recall(receipt, fingerprint)
  if kept then
    return kept
  end
  local value = get_integer(key) or '0'
  -- A Redis that is out of memory refuses the receipt, and must do so before the value is gone.
  if fingerprint ~= '' then
    remember(receipt, fingerprint, ARGV[a + 2], value)
  end
  call('DEL', key)
  return value
end)
