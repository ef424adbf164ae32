-- quota_spin.lua for a call that is alone, which need not pay for merging.
--
-- Keys:   1 the quota
-- Args:   1 limit
--         2 window (lib/window.lua)
-- Result: {1 if the call is allowed or else 0}, as serve would give it
-- Cost:   O(1)
local ok, result = pcall(function()
  local call = redis.call
  local key, limit, window = KEYS[1], ARGV[1] + 0, ARGV[2]

  local value = call('GET', key)
  -- Lua alone would also read '007', '5.0' and '1e3' as numbers, which INCR does not.
  if value and value ~= '0' and not value:find('^%-?[1-9]%d*$') then
    return {err = 'ERR the key holds a value that is not an integer'}
  end
  local allowed = (value or 0) + 0 < limit
  local endless = value and call('PTTL', key) == -1
  if endless or (allowed and not value) then
    --include clock
    --include window
    local option, expiry = expiry_of(window)
    if not value then
      call('SET', key, '1', option, expiry)
      return 1
    end
    if allowed then
      call('INCR', key)
    end
    set_expiry(key, option, expiry)
  elseif allowed then
    call('INCR', key)
  end
  return allowed and 1 or 0
end)
return {(ok or type(result) == 'table') and result or {err = tostring(result)}}
