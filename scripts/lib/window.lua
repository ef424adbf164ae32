-- A quota's window is "<ms>" from first use, or "<t0> <t1> ...": the calendar
-- boundaries around now, in ms since 1970.
--
-- Returns the expiry of a window that opens now, as an option of SET and its value.
local function expiry_of(window)
  if not window:find(' ', 1, true) then
    return 'PX', window
  end
  local now = now_ms()
  local begun = false
  for boundary in window:gmatch('%d+') do
    local left = boundary - now
    if left > 0 and begun then
      -- Redis drops a key whose PXAT has come, which would make a last-moment take free.
      if left < 1000 then
        return 'PX', text(left)
      end
      return 'PXAT', boundary
    end
    begun = left <= 0
  end
  error({err = "UNAVAILABLE Redis's clock has jumped; the command did not take effect and is safe to resend"})
end

local function set_expiry(key, option, value)
  call(option == 'PX' and 'PEXPIRE' or 'PEXPIREAT', key, value)
end
