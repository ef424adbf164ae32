-- The result of the scripts that list a hold: {waiters, then a row for each live holder}. It needs lib/clock.lua.

-- Returns {fence or 0, ms held or -1, ms left, label}. A fence is the microsecond at which its hold began.
local function holder_row(fence, left, label)
  local held = fence and math.max(math.floor((now_us() - fence) / 1000), 0)
  return {fence or '0', held or -1, left, label}
end

-- Returns the label in "<fence> <label>", unless an earlier hold left it.
local function label_of(stamped, fence)
  local stamp, label = (type(stamped) == 'string' and stamped or ''):match('^(%d+) (.*)$')
  return stamp and stamp == fence and label or ''
end
