-- A member's calendar window. It is opened as zoned in the caller's zone and as compact in any other, and
-- stays where it was opened, so that a reload from one to the other loses no count.
--
-- Keys:   those of zoned if the name is either-zoned, else those of fixed; then that of compact
-- Window: as for the one that it opens
local zoned = name == 'either-zoned'
local counter, compact = define(zoned and 'zoned' or 'fixed'), define('compact')
local either = {keys = counter.keys + 1}
compact.skipped = counter.keys

function either.read(quota, stored)
  compact.read(quota, stored)
  quota.kept_by = compact
  if not quota.running and (zoned or stored[quota.at]) then
    counter.read(quota, stored)
    quota.kept_by = counter
  end
end

for operation in ('wait tend charge held release'):gmatch('%a+') do
  either[operation] = function(quota, ...)
    return quota.kept_by[operation](quota, ...)
  end
end
