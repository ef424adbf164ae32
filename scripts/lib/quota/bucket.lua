-- Keeps the level of units in use, which falls evenly by the limit in each window.
--
-- Keys:   1 "<tag> <when, in microseconds since 1970> <units a microsecond>"
-- Window: ms
-- Tag:    "<mark or ->,<units charged>,<units given back>,<level>". The totals are since the level was last 0
--
-- quota.rate is that of the limit in force. quota.drain is the one at which the level falls: a lower limit
-- slows only the units that are charged under it, or else what a high one allowed would take years to pass.
local bucket = {keys = 1, tend = do_nothing}

-- 36500 days, the longest duration.
local MAX_WAIT = 3153600000000

-- Few rates are in use, and a look-up is cheaper than reading one.
local rates = {}

function bucket.read(quota, stored)
  if not quota.now then
    quota.now = now_us()
    quota.span = quota.window * 1000
  end
  local value = stored[quota.at]
  local mark, charged, returned, level, at, last_rate
  if value then
    mark, charged, returned, level, at, last_rate = value:match('^([^,]+),(%d+),([^,]+),([^ ]+) (%d+) (.+)$')
  end
  if mark then
    rates[last_rate] = rates[last_rate] or last_rate + 0
    last_rate = rates[last_rate]
  end
  -- A limit of 0 blocks takes, but what is in use must still pass.
  local rate = quota.limit == 0 and (last_rate or 1 / quota.span) or quota.limit / quota.span
  local drain = rate
  if mark then
    -- When the limit changed is not known, so the time since the last write counts at the faster rate.
    drain = rate > last_rate and rate or last_rate
    local since = quota.now - at
    level = level - (since > 0 and since or 0) * drain
  end
  if not mark or level <= 0 then
    mark, charged, returned, level, drain = '-', 0, '0', 0, rate
  end
  quota.mark = mark
  quota.charged = charged + 0
  quota.returned = returned
  quota.level = level
  quota.rate = rate
  quota.drain = drain
  quota.used = ceil(level)
  quota.running = level > 0
end

function bucket.wait(quota, most)
  -- Less than a microsecond is only the error of the division.
  local wait = ceil((quota.level - most) / quota.drain / 1000 - 0.001)
  return wait <= 0 and 0 or wait < MAX_WAIT and wait or MAX_WAIT
end

local function save_level(quota)
  quota.used = ceil(quota.level)
  if quota.level <= 0 then
    call('DEL', KEYS[quota.first])
    return nil
  end
  if quota.stamped_drain ~= quota.drain then
    quota.stamped_drain = quota.drain
    quota.stamp = ' ' .. texts[quota.now] .. ' ' .. texts[quota.drain]
  end
  local tag = quota.mark .. ',' .. texts[quota.charged] .. ',' .. quota.returned .. ',' .. texts[quota.level]
  call('SET', KEYS[quota.first], tag .. quota.stamp, 'PX', texts[bucket.wait(quota, 0) + 1])
  return tag
end

-- Returns the drain with more units. A level that is above the limit keeps its time, and they add theirs at
-- the rate in force. That is the time to 0, but for a reservation the time to the limit, when it is due.
function bucket.drain_with(quota, units)
  if quota.level <= quota.limit then
    return quota.rate
  end
  local kept = quota.level - (quota.reserves and quota.limit or 0)
  return (kept + units) / (kept / quota.drain + units / quota.rate)
end

function bucket.charge(quota, units, mark, _, held)
  if held then
    -- What is left of the earlier charge is given back and charged again, so that one tag covers both.
    quota.returned = texts[quota.returned + ceil(held)]
    quota.charged = quota.charged + ceil(held)
  end
  if mark and quota.mark == '-' then
    quota.mark = mark
  end
  if quota.drain ~= quota.rate then
    quota.drain = bucket.drain_with(quota, units)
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
  quota.returned = texts[quota.returned + units]
  quota.level = quota.level - units
  save_level(quota)
end
