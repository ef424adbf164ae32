-- Takes single units of one quota and says no more than how many, which saves
-- most of the work of quota_take.lua.
--
-- Keys:   the quota
-- Args:   limit, window (lib/window.lua)
-- Result: how many of the step's calls are allowed
-- Cost:   O(1)
--include serve

-- Most calls open no window, and so need not even define these functions.
local function open_window(window)
  --include clock
  --include window
  return set_expiry, expiry_of(window)
end

-- One MGET costs far less than a GET a key. `changed` overrides it after a write.
local stored, changed = call('MGET', unpack(KEYS)), {}
local run, limit, rooms, set_expiry, option, expiry

return serve(function(k, a, times)
  if a ~= run then
    limit, rooms, option, run = ARGV[a + 1] + 0, {}, nil, a
  end
  local key = KEYS[k + 1]
  local value = changed[key] or stored[k + 1]
  -- Most keys hold one of a few values, and a look-up is cheaper than reading a number.
  local allowed = not value and limit or rooms[value]
  if not allowed then
    local used = tonumber(value)
    if not used or used % 1 ~= 0 then
      return {err = 'ERR the key holds a value that is not an integer'}
    end
    allowed = limit - used
    rooms[value] = allowed
  end
  if allowed > times then
    allowed = times
  elseif allowed < 0 then
    allowed = 0
  end
  local endless = value and call('PTTL', key) == -1
  if not option and (endless or not value) then
    set_expiry, option, expiry = open_window(ARGV[a + 2])
  end

  local units = allowed == 1 and '1' or allowed
  if not value then
    -- MGET reads a key of another type as missing. GET, also as an option of SET, raises WRONGTYPE instead.
    if allowed > 0 then
      call('SET', key, units, option, expiry, 'GET')
      changed[key] = allowed
    else
      call('GET', key)
    end
  elseif allowed > 0 then
    changed[key] = allowed == 1 and call('INCR', key) or call('INCRBY', key, units)
  end
  if endless then
    set_expiry(key, option, expiry)
  end
  return allowed
end)
