-- Adds to a counter while it stays in bounds, exactly over all of int64.
--
-- Keys:   1 the counter
--         2 the receipt, with a request id
-- Args:   1 step
--         2 the lowest value from which a step is allowed
--         3 the highest such value
--         4 ttl in ms, "" for none
--         5 fingerprint, "" without a request id
--         6 receipt ttl in ms
-- Result: {how many of the step's calls were applied, the value before them}
-- Cost:   O(1), and O(calls) for numbers that a double cannot hold
--
-- The receipt keeps the value before.
--include serve
--include integer
--include receipt

-- Compares integers as text, 10 digits at a time, since doubles cannot hold them.
local function below(x, y)
  if x + 0 ~= y + 0 or #x < 16 then
    return x + 0 < y + 0
  end
  local sign = x:sub(1, 1) == '-' and -1 or 1
  local upper = x:sub(1, -11) - y:sub(1, -11)
  local lower = ('1' .. x:sub(-10)) - ('1' .. y:sub(-10))
  return upper * 1e10 + sign * lower < 0
end

return serve(function(k, a, times)
  local key = KEYS[k + 1]
  local step = ARGV[a + 1]
  local low = ARGV[a + 2]
  local high = ARGV[a + 3]
  local ttl = ARGV[a + 4]
  local fingerprint = ARGV[a + 5]
  local receipt = fingerprint ~= '' and KEYS[k + 2]
  local receipt_ttl = receipt and ARGV[a + 6]

  local kept = receipt and recall(receipt, fingerprint)
  if kept then
    return {1, kept}
  end

  local before = get_integer(key) or '0'
  local applied = 0
  local fits_double = #before < 16 and #step < 12
  if fits_double then
    local value, by, lowest, highest = before + 0, step + 0, low + 0, high + 0
    if value >= lowest and value <= highest then
      local bound = by > 0 and highest or lowest
      applied = by == 0 and times or math.min(times, math.floor((bound - value) / by) + 1)
      local total = (applied == 1 or by == 0) and step or string.format('%.0f', applied * by)
      call('INCRBY', key, total)
    end
  else
    local value = before
    while applied < times and not below(value, low) and not below(high, value) do
      call('INCRBY', key, step)
      value = call('GET', key)
      applied = applied + 1
    end
  end

  if applied > 0 then
    if ttl ~= '' and call('PTTL', key) == -1 then
      call('PEXPIRE', key, ttl)
    end
    if receipt then
      remember(receipt, fingerprint, receipt_ttl, before)
    end
  end
  return {applied, before}
end)
