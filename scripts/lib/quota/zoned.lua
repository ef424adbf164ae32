-- A fixed calendar window in the caller's zone. It remembers when the last one ended, so that hopping between zones gains no windows.
--
-- Keys:   1, 2 as for fixed
--         3 when the latest window ends, in ms since 1970
-- Window: "<least ms between the ends of two windows> <boundaries as in lib/window.lua>", or ""
local zoned = {keys = 3, wait = fixed.wait, held = fixed.held, release = fixed.release}

local function next_end(gap, boundaries, last_end)
  local now = now_ms()
  if last_end > now then
    -- The count was lost while its window ran.
    return '0 ' .. texts[last_end]
  end
  -- The first boundary stays, for expiry_of to check the clock against.
  local allowed = {boundaries:match('%d+')}
  for boundary in boundaries:gmatch(' (%d+)') do
    if boundary + 0 > now and boundary - last_end >= gap then
      allowed[2] = boundary
      break
    end
  end
  return table.concat(allowed, ' ') .. ' '
end

function zoned.read(quota, stored)
  if read_counter(quota, stored) then
    local gap, boundaries = quota.window:match('^(%d+) (.*)$')
    quota.gap = gap + 0
    plan_window(quota, expiry_of(next_end(quota.gap, boundaries, (stored[quota.at + 2] or 0) + 0)))
  end
end

local function remember_end(quota)
  if quota.option then
    call('SET', KEYS[quota.first + 2], texts[now_ms() + quota.left], 'PX', texts[quota.left + quota.gap])
  end
end

function zoned.tend(quota)
  if quota.running then
    remember_end(quota)
    fixed.tend(quota)
  end
end

function zoned.charge(quota, units, mark)
  remember_end(quota)
  return fixed.charge(quota, units, mark)
end
