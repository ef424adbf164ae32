-- Redis's clock, and numbers as text: tostring would keep only 14 digits.
-- It is read once a script call, so all callers of a merged call see one instant.
local instant

local function now_us()
  if not instant then
    local time = redis.pcall('TIME')
    -- Some versions of Redis do not say which command of a script they refused.
    if time.err then
      error({err = "ERR this command needs Redis's clock, but Redis refuses TIME to atomgate; give the upstream user +time"})
    end
    instant = time[1] * 1000000 + tonumber(time[2])
  end
  return instant
end

local function now_ms()
  local us = instant or now_us()
  return (us - us % 1000) / 1000
end

local function text(number)
  return string.format('%.0f', number)
end
