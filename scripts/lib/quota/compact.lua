-- A fixed window in one key, which costs half as much as fixed. It is for the counts of members, which no other code reads.
--
-- Keys:   1 "<mark or -> <units used> <the window's end in ms since 1970>"
-- Window: as for fixed
-- Tag:    the mark
--
-- For zoned_member.lua, it skips that one's other keys, and reads a value that ends in "=".
local compact = {keys = 1, skipped = 0, tend = do_nothing}

function compact.read(quota, stored)
  quota.now = quota.now or now_ms()
  local value = stored[quota.at + compact.skipped]
  local mark, used, ends
  if value then
    mark, used, ends = value:match('^(%S+) (%d+) (%d+)=?$')
    ends = mark and ends + 0
  end
  quota.running = mark and ends > quota.now
  if not quota.running then
    if not quota.next_end and quota.window ~= '' then
      local option, expiry = expiry_of(quota.window)
      quota.next_end = expiry + (option == 'PX' and quota.now or 0)
    end
    mark, used, ends = '-', 0, quota.next_end
  end
  quota.mark = mark
  quota.used = used + 0
  quota.ends = ends
end

function compact.wait(quota)
  return quota.running and quota.ends - quota.now or 0
end

function compact.charge(quota, units, mark)
  if mark and quota.mark == '-' then
    quota.mark = mark
  end
  quota.used = quota.used + units
  quota.running = true
  -- Redis would drop a key whose PXAT has come, and so make a last-moment take free.
  call('SET', KEYS[quota.first + compact.skipped], quota.mark .. ' ' .. texts[quota.used] .. ' ' .. texts[quota.ends], 'PXAT', texts[quota.ends + 1000])
  return quota.mark
end

function compact.held(quota, tag, units)
  return tag ~= '-' and tag == quota.mark and min(units, quota.used) or 0
end

function compact.release(quota, units)
  compact.charge(quota, -units)
end
