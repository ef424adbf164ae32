-- quota_spin.lua for a call that is alone. It is all that a cluster runs, so it defines no function unless it must.
--
-- Keys:   1 the quota
-- Args:   1 limit
--         2 window (lib/window.lua)
-- Result: 1 if the call is allowed, else 0
-- Cost:   O(1)
local try, key, limit, window = redis.pcall, KEYS[1], ARGV[1], ARGV[2]

local value = try('GET', key)
local allowed
if not value then
  allowed = limit ~= '0'
elseif value.err then
  return value
elseif #value < #limit then
  -- It has fewer digits, which is cheaper to see than to read two numbers. INCR refuses what is no number.
  allowed = true
elseif #value < 19 and value:find('^[1-9]%d*$') then
  allowed = value + 0 < limit + 0
else
  -- Lua alone would also read '007', '5.0' and '1e3' as numbers, which INCR does not.
  local call = redis.call
  --include integer
  if not pcall(get_integer, key) then
    return {err = 'ERR the key holds a value that is not an integer'}
  end
  allowed = value + 0 < limit + 0
end

local opens = allowed and not value or value and try('PTTL', key) == -1
local option, expiry = 'PX', window
-- No duration is as long as two boundaries.
if opens and #window > 16 then
  local ok
  ok, option, expiry = pcall(function()
    --include clock
    --include window
    return expiry_of(window)
  end)
  if not ok then
    return type(option) == 'table' and option or {err = tostring(option)}
  end
end

local written
if value and allowed then
  written = try('INCR', key)
  if type(written) == 'table' then
    return written.err:find('not an integer') and {err = 'ERR the key holds a value that is not an integer'} or written
  end
end
if opens then
  written = value and try(option == 'PX' and 'PEXPIRE' or 'PEXPIREAT', key, expiry) or try('SET', key, '1', option, expiry)
  if type(written) == 'table' and written.err then
    return written
  end
end
return allowed and 1 or 0
