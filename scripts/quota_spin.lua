-- Takes single units of one quota and says no more than how many, which saves
-- most of the work of quota_take.lua.
--
-- Keys:   1 the quota
-- Args:   1 limit
--         2 window (lib/window.lua)
-- Result: how many of the step's calls are allowed
-- Cost:   O(1)
--include serve

-- Most calls open no window, and so need not even define these functions.
local function open_window(window)
  --include clock
  --include window
  return set_expiry, expiry_of(window)
end

-- One MGET costs far less than a GET a key. What it read can only be too low,
-- for a key that an earlier step has charged; `opened` has those that it missed.
local stored = call('MGET', unpack(KEYS))
local opened = {}
-- The steps of a run share its arguments, and what has been worked out from them.
local run, limit, window, rooms, set_expiry, option, expiry

return serve(function(k, a, times)
  k = k + 1
  local key, value = KEYS[k], stored[k]
  if a ~= run then
    limit = ARGV[a + 1] + 0
    window = ARGV[a + 2]
    run = a
    rooms = {}
    option = nil
  end

  if not value and not opened[key] then
    -- MGET reads a key of another type as missing. GET, also as an option of SET, raises WRONGTYPE instead.
    if limit == 0 then
      return call('GET', key) or 0
    elseif not option then
      set_expiry, option, expiry = open_window(window)
    end
    local allowed = times < limit and times or limit
    call('SET', key, allowed == 1 and '1' or allowed, option, expiry, 'GET')
    opened[key] = true
    return allowed
  end

  -- Most keys hold one of a few values, and a look-up is cheaper than reading a number.
  local allowed = rooms[value]
  if not allowed then
    -- Lua alone would also read '007', '5.0' and '1e3' as numbers, which INCR does not.
    if value and not (#value < 19 and value:find('^[1-9]%d*$')) then
      --include integer
      get_integer(key)
    end
    local used = (value or 0) + 0
    allowed = used < limit and limit - used or 0
    rooms[value] = allowed
  end
  local endless = call('PTTL', key) == -1
  if endless and not option then
    set_expiry, option, expiry = open_window(window)
  end
  if allowed > 0 then
    allowed = times < allowed and times or allowed
    local used = allowed == 1 and call('INCR', key) or call('INCRBY', key, allowed)
    -- Only a key that this same script call has already written can go over.
    if used > limit then
      local excess = math.min(used - limit, allowed)
      call('DECRBY', key, excess)
      allowed = allowed - excess
    end
  end
  if endless then
    set_expiry(key, option, expiry)
  end
  return allowed
end)
