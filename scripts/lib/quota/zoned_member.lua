-- A member's window in the caller's zone. Without that zone it would be compact, so it keeps a copy in that
-- form, and carries on a count that compact has written. A reload that adds or drops the zone then loses nothing.
--
-- Keys:   1 to 3 as for zoned
--         4 as for compact, with "=" at the end of a copy
-- Window: as for zoned
local zoned, compact = define('zoned'), define('compact')
local member = {keys = zoned.keys + 1}
compact.skipped = zoned.keys

function member.read(quota, stored)
  local value = stored[quota.at + zoned.keys]
  if value and value:sub(-1) ~= '=' then
    quota.kept_by = compact
    compact.read(quota, stored)
    if quota.running then
      return
    end
  end
  quota.kept_by = zoned
  zoned.read(quota, stored)
end

local function copy(quota)
  if quota.kept_by == zoned then
    local ends = texts[now_ms() + quota.left]
    call('SET', KEYS[quota.first + zoned.keys], (quota.mark or '-') .. ' ' .. texts[quota.used] .. ' ' .. ends .. '=', 'PXAT', ends)
  end
end

function member.wait(quota)
  return quota.kept_by.wait(quota)
end

function member.tend(quota)
  quota.kept_by.tend(quota)
end

function member.charge(quota, units, mark)
  local tag = quota.kept_by.charge(quota, units, mark)
  copy(quota)
  return tag
end

function member.held(quota, tag, units)
  return quota.kept_by.held(quota, tag, units)
end

function member.release(quota, units)
  quota.kept_by.release(quota, units)
  copy(quota)
end
