-- A member's window in the caller's zone. Without that zone it would be compact, so it keeps a copy in that
-- form, and carries on from one that is ahead. A reload that adds or drops the zone then loses no count.
--
-- Keys:   1 to 3 as for zoned
--         4 as for compact
-- Window: as for zoned
local zoned, compact = define('zoned'), define('compact')
local member = {keys = zoned.keys + 1}
compact.skipped = zoned.keys

function member.read(quota, stored)
  compact.read(quota, stored)
  local copied = quota.running and quota.used
  zoned.read(quota, stored)
  quota.kept_by = zoned
  if copied and (not quota.running or copied > quota.used) then
    compact.read(quota, stored)
    quota.kept_by = compact
  end
end

local function copy(quota)
  if quota.kept_by == zoned then
    compact.charge({first = quota.first, mark = quota.mark or '-', used = quota.used, ends = now_ms() + quota.left}, 0)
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
