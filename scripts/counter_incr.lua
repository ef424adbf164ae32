-- Adds to a counter while it stays in bounds, exactly over all of int64.
--
-- Keys:   the counter; with a request id, then the receipt
-- Args:   step, the lowest and highest value from which a step is allowed,
--         ttl in ms ("" for none), fingerprint ("" without an id), receipt ttl in ms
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
  local difference = (x:sub(1, -11) - y:sub(1, -11)) * 1e10
  return difference + (x:sub(1, 1) == '-' and -1 or 1) * (('1' .. x:sub(-10)) - ('1' .. y:sub(-10))) < 0
end

return serve(function(k, a, times)
  local key, step, low, high, ttl, fingerprint = KEYS[k + 1], ARGV[a + 1], ARGV[a + 2], ARGV[a + 3], ARGV[a + 4], ARGV[a + 5]
  local kept = fingerprint ~= '' and recall(KEYS[k + 2], fingerprint)
  if kept then
    return {1, kept}
  end

  local before, applied = get_integer(key) or '0', 0
  if #before < 16 and #step < 12 then
    local value, by, lowest, highest = before + 0, step + 0, low + 0, high + 0
    if value >= lowest and value <= highest then
      applied = by == 0 and times or math.min(times, math.floor(((by > 0 and highest or lowest) - value) / by) + 1)
      call('INCRBY', key, (applied == 1 or by == 0) and step or string.format('%.0f', applied * by))
    end
  else
    local value = before
    while applied < times and not below(value, low) and not below(high, value) do
      call('INCRBY', key, step)
      value, applied = call('GET', key), applied + 1
    end
  end

  if applied > 0 and ttl ~= '' and call('PTTL', key) == -1 then
    call('PEXPIRE', key, ttl)
  end
  if applied > 0 and fingerprint ~= '' then
    remember(KEYS[k + 2], fingerprint, ARGV[a + 6], before)
  end
  return {applied, before}
end)
