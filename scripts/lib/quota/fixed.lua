-- Counts the units of one window, which opens with the first of them. quota_take.lua keeps the same keys.
--
-- Keys:   1 the units used, which expire with the window
--         2 the window's mark, which is also the tag of its charges
-- Window: as in lib/window.lua, or "" where none is to be opened
local fixed = {keys = 2}

-- A look-up is cheaper than checking a value again.
local plain_counts = {}

-- Returns whether a window would have to be opened.
local function read_counter(quota, stored)
  local key = KEYS[quota.first]
  local value = stored[quota.at]
  -- MGET reads a key of another type as missing.
  if not value or not (plain_counts[value] or #value < 19 and value:find('^[1-9]%d*$')) then
    value = get_integer(key)
  else
    plain_counts[value] = true
  end
  quota.running = value
  quota.used = value and value + 0 or 0
  quota.mark = value and stored[quota.at + 1]
  quota.left = value and call('PTTL', key) or -1
  quota.option = false
  return quota.left == -1 and quota.window ~= ''
end

local function plan_window(quota, option, expiry)
  quota.option = option
  quota.expiry = expiry
  quota.left = expiry - (option == 'PX' and 0 or now_ms())
end

function fixed.read(quota, stored)
  if read_counter(quota, stored) then
    -- The clock stands still within a call, so all its steps open the same window.
    quota.opening = quota.opening or {expiry_of(quota.window)}
    plan_window(quota, quota.opening[1], quota.opening[2])
  end
end

function fixed.wait(quota)
  return quota.running and quota.left > 0 and quota.left or 0
end

function fixed.tend(quota)
  if quota.running and quota.option then
    set_expiry(KEYS[quota.first], quota.option, quota.expiry)
  end
end

function fixed.charge(quota, units, mark)
  if quota.running then
    call('INCRBY', KEYS[quota.first], texts[units])
    fixed.tend(quota)
  else
    call('SET', KEYS[quota.first], texts[units], quota.option, quota.expiry)
    quota.running = true
  end
  quota.used = quota.used + units
  if mark and not quota.mark then
    call('SET', KEYS[quota.first + 1], mark, 'PXAT', texts[now_ms() + quota.left])
    quota.mark = mark
  end
  return quota.mark
end

function fixed.held(quota, tag, units)
  if quota.mark ~= tag or quota.used < units then
    return 0
  end
  -- A count that far outlives its mark was deleted by other code and has started again.
  local outlives = call('PTTL', KEYS[quota.first]) - call('PTTL', KEYS[quota.first + 1])
  return outlives < 1000 and units or 0
end

function fixed.release(quota, units)
  call('DECRBY', KEYS[quota.first], texts[units])
  quota.used = quota.used - units
end
