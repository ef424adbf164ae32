-- Redis's clock, and numbers as text: tostring would keep only 14 digits.
-- It is read once a script call, so all callers of a merged call see one instant.
local instant

local function now_us()
  if not instant then
    local time = call('TIME')
    instant = time[1] * 1000000 + tonumber(time[2])
  end
  return instant
end

local function now_ms()
  return math.floor(now_us() / 1000)
end

local function text(number)
  return string.format('%.0f', number)
end
