-- Redis's clock, and numbers as text: tostring would keep only 14 digits.
local function now_us()
  local time = call('TIME')
  return time[1] * 1000000 + tonumber(time[2])
end

local function now_ms()
  return math.floor(now_us() / 1000)
end

local function text(number)
  return string.format('%.0f', number)
end
