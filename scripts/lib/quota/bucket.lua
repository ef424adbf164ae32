-- Keeps the level of units in use, which falls evenly by the limit in each window.
--
-- Keys:   1 "<tag> <when, in microseconds since 1970> <units a microsecond>"
-- Window: ms
-- Tag:    "<mark or ->,<units charged>,<units given back>,<level>". The totals are since the level was last 0
local bucket = {keys = 1}
algorithms.bucket = bucket

-- 36500 days, the longest duration.
local MAX_WAIT = 3153600000000

function bucket.read(quota, stored)
  local mark, charged, returned, level, at, last_rate = (stored[quota.at] or ''):match('^([^,]+),(%d+),([^,]+),(%S+) (%d+) (%S+)$')
  last_rate = mark and last_rate + 0
  -- A limit of 0 blocks takes, but what is in use must still pass.
  local rate = quota.limit == 0 and last_rate or max(quota.limit, 1) / (quota.window * 1000)
  if mark then
    -- When the limit changed is not known, so the time since the last call counts at the faster rate.
    level = level - max(now_us() - at, 0) * max(rate, last_rate)
  end
  if not mark or level <= 0 then
    mark, charged, returned, level = '-', 0, '0', 0
  end
  quota.mark = mark
  quota.charged = charged + 0
  quota.returned = returned
  quota.level = level
  quota.rate = rate
  quota.last_rate = last_rate or false
  quota.used = ceil(level)
  quota.running = level > 0
  quota.now = now_us()
end

function bucket.wait(quota, most)
  -- Less than a microsecond is only the error of the division.
  return min(max(0, ceil((quota.level - most) / quota.rate / 1000 - 0.001)), MAX_WAIT)
end

local function save_level(quota)
  quota.used = ceil(quota.level)
  if quota.level <= 0 then
    call('DEL', KEYS[quota.first])
    return nil
  end
  if quota.stamped_rate ~= quota.rate then
    quota.stamped_rate = quota.rate
    quota.stamp = format(' %.0f %.17g', quota.now, quota.rate)
  end
  local tag = format('%s,%s,%s,%.17g', quota.mark, text(quota.charged), quota.returned, quota.level)
  call('SET', KEYS[quota.first], tag .. quota.stamp, 'PX', text(bucket.wait(quota, 0) + 1))
  return tag
end

function bucket.tend(quota)
  if quota.running and quota.rate ~= quota.last_rate then
    save_level(quota)
  end
end

function bucket.charge(quota, units, mark, _, held)
  if held then
    -- What is left of the earlier charge is given back and charged again, so that one tag covers both.
    quota.returned = format('%.17g', quota.returned + ceil(held))
    quota.charged = quota.charged + ceil(held)
  end
  if mark and quota.mark == '-' then
    quota.mark = mark
  end
  quota.charged = quota.charged + units
  quota.level = quota.level + units
  return save_level(quota)
end

-- The oldest units refill first. So a charge has lost no more than all that has refilled
-- since, and it still has whatever of the level the later charges cannot account for.
function bucket.held(quota, tag, units)
  local mark, charged, returned, level = tag:match('^(%x+),(%d+),([^,]+),([^,]+)$')
  if mark ~= quota.mark then
    return 0
  end
  local later = quota.charged - charged
  local refilled = level + later - (quota.returned - returned) - quota.level
  return max(min(max(units - refilled, quota.level - later), units, quota.level), 0)
end

function bucket.release(quota, units)
  quota.returned = format('%.17g', quota.returned + units)
  quota.level = quota.level - units
  save_level(quota)
end
