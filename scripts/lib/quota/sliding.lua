-- Counts units in slots of a twentieth of the window. A slot's units come back one window after its end.
--
-- Keys:   1 "<mark or -> <units in all slots> <newest slot> 0<lead>:0", then " <slot>" for the others, oldest first.
--           A slot is "<its end in ms since 1970>:<units>". The lead is the ms from the last write to the newest
--           slot's end. A sidecar that does not write it reads it as an empty slot that has passed
-- Window: ms
-- Tag:    "<mark>,<the slot's end>"
local sliding = {keys = 1}

function sliding.read(quota, stored)
  if not quota.span then
    -- The clock stands still within a call, so these serve all its steps.
    quota.span = quota.window + 0
    local now = now_ms()
    quota.width = max(math.floor(quota.span / 20), 1)
    quota.horizon = now - quota.span
    quota.current = now - now % quota.width + quota.width
    quota.stamp = ' 0' .. texts[quota.current - now] .. ':0'
  end
  local value = stored[quota.at]
  local mark, used, newest, units, lead, older
  if value then
    mark, used, newest, units, lead, older = value:match('^(%S+) (%d+) (%d+):(%d+) 0(%d+):0(.*)$')
    if not mark then
      mark, used, newest, units, older = value:match('^(%S+) (%d+) (%d+):(%d+)(.*)$')
    end
    -- Most often it is the current slot, and comparing is cheaper than reading a number.
    newest = mark and (newest == texts[quota.current] and quota.current or newest + 0)
    if lead and lead + 0 > quota.width then
      -- The slot is of a longer window. Its old end may later be another slot's, so no earlier tag holds.
      mark, newest = '-', newest - lead + quota.width
    end
  end
  if not mark or newest <= quota.horizon then
    mark, used, newest, units, older = '-', 0, 0, 0, ''
  end
  while older ~= '' do
    local _, stop, ends, passed = older:find('^ (%d+):(%d+)')
    if ends + 0 > quota.horizon then
      break
    end
    used = used - passed
    older = older:sub(stop + 1)
  end
  quota.mark = mark
  quota.used = used + 0
  quota.newest = newest
  quota.newest_units = units + 0
  quota.older = older
  quota.running = quota.used > 0
end

function sliding.wait(quota, most)
  local used = quota.used
  if used <= most then
    return 0
  end
  if quota.newest_units <= most then
    for ends, units in quota.older:gmatch('(%d+):(%d+)') do
      used = used - units
      if used <= most then
        return ends - quota.horizon
      end
    end
  end
  return quota.newest - quota.horizon
end

local function save_slots(quota)
  if quota.used == 0 then
    call('DEL', KEYS[quota.first])
    return
  end
  local lead = quota.newest == quota.current and quota.stamp or ' 0' .. texts[max(quota.newest - now_ms(), 0)] .. ':0'
  local value = quota.mark .. ' ' .. texts[quota.used] .. ' ' .. texts[quota.newest] .. ':' .. texts[quota.newest_units] .. lead .. quota.older
  call('SET', KEYS[quota.first], value, 'PXAT', texts[quota.newest + quota.span])
end

local function add_to_slot(quota, ends, units)
  if ends == quota.newest then
    quota.newest_units = quota.newest_units + units
  else
    local slot = ' ' .. texts[ends] .. ':'
    quota.older = quota.older:gsub(slot .. '(%d+)', function(before)
      return slot .. texts[before + units]
    end)
  end
  quota.used = quota.used + units
  save_slots(quota)
end

local function slot_of(tag)
  return tag:match(',(%d+)$') + 0
end

function sliding.tend(quota)
  -- A window that was made longer must not lose its units at the old one's end.
  if quota.running and call('PTTL', KEYS[quota.first]) < quota.newest - quota.horizon - 1000 then
    save_slots(quota)
  end
end

function sliding.charge(quota, units, mark, tag, held)
  if held and held > 0 then
    add_to_slot(quota, slot_of(tag), units)
    return tag
  end
  if quota.current > quota.newest then
    if quota.newest_units > 0 then
      quota.older = quota.older .. ' ' .. texts[quota.newest] .. ':' .. texts[quota.newest_units]
    end
    quota.newest = quota.current
    quota.newest_units = 0
  end
  if mark and quota.mark == '-' then
    quota.mark = mark
  end
  add_to_slot(quota, quota.newest, units)
  return mark and quota.mark .. ',' .. texts[quota.newest]
end

function sliding.held(quota, tag, units)
  local mark, ends = tag:match('^(%x+),(%d+)$')
  if mark ~= quota.mark then
    return 0
  end
  local in_slot = ends + 0 == quota.newest and quota.newest_units or quota.older:match(' ' .. ends .. ':(%d+)') or 0
  return min(units, in_slot + 0)
end

function sliding.release(quota, units, tag)
  add_to_slot(quota, slot_of(tag), -units)
end
