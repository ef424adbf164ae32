-- Tells a renewal how its hold ended. It needs lib/hold.lua.
--
-- A release leaves no trace of its own, which would cost every hold a write. A break leaves the companion
-- #broken:<fence>, which is undeclared for the reason given in lib/lock.lua.

local function broken_key(channel, fence)
  return (channel:gsub('free$', 'broken:' .. fence))
end

-- left is the ms that the hold had, within which its renewal comes.
local function note_break(channel, fence, left)
  redis.pcall('SET', broken_key(channel, fence), '', 'PX', string.format('%.0f', math.max(left, 0) + FENCE_GRACE_MS))
end

-- last is the latest fence on record, if any, and listed says that the record still has this hold.
-- Returns 0 released, -1 broken, -2 gone without a release, -3 a later hold hides how, -4 there is no record.
local function ending(channel, fence, last, listed)
  if listed or (last and last + 0 < fence + 0) then
    return -2
  elseif redis.pcall('EXISTS', broken_key(channel, fence)) == 1 then
    return -1
  elseif last == fence then
    return 0
  end
  return last and -3 or -4
end
