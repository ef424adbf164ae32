-- Charges several quotas of one subject, all or none.
--
-- Keys:   the quotas; with a request id, then each quota's window mark, then the receipt
-- Args:   cost, "take" or "peek", fingerprint ("" without an id), receipt ttl in ms,
--         then for each quota: name, limit, window (lib/window.lua)
-- Result: {how many of the step's calls are allowed, then for each quota:
--          limit, units used before, ms left in its window or -1 if none runs}
-- Cost:   O(1) a quota
--
-- The receipt keeps "taken <cost>", then "<name> <mark> <limit> <used> <ms left>" a quota.
--include serve
--include clock
--include integer
--include window
--include receipt

local function replay(kept)
  if kept:sub(1, 6) ~= 'taken ' then
    return {err = 'ERR this ID was refunded; take again with a new one'}
  end
  local reply = {1}
  for limit, used, left in kept:gsub('^%S+ %S+', ''):gmatch(' %S+ %S+ (%S+) (%S+) (%S+)') do
    reply[#reply + 1], reply[#reply + 2], reply[#reply + 3] = limit, used, left
  end
  return reply
end

-- A mark names one window of a quota and ends no later than it, so that a
-- refund can tell the window that it came from from any later one.
local function mark_window(key, quota, receipt, now)
  local mark = quota.value and call('GET', key)
  if not mark then
    mark = redis.sha1hex(text(now) .. receipt):sub(1, 16)
    call('SET', key, mark, 'PXAT', text(math.floor(now / 1000) + quota.left))
  end
  return mark
end

return serve(function(k, a, times, keys, args)
  local cost, writes, fingerprint = ARGV[a + 1] + 0, ARGV[a + 2] == 'take', ARGV[a + 3]
  local count, receipt = (args - 4) / 3, fingerprint ~= '' and KEYS[k + keys]
  local kept = receipt and recall(receipt, fingerprint)
  if kept then
    return replay(kept)
  end

  -- The clock is read before any PTTL, so that their sum is never past a window's end.
  local quotas, allowed, now = {}, times, receipt and now_us()
  for i = 1, count do
    local key, at = KEYS[k + i], a + 1 + 3 * i
    local value = get_integer(key)
    local quota = {key = key, name = ARGV[at + 1], limit = ARGV[at + 2], value = value, left = value and call('PTTL', key) or -1}
    local room = quota.limit - (value or 0)
    if allowed * cost > room then
      allowed = math.max(math.floor(room / cost), 0)
    end
    if quota.left == -1 then
      quota.option, quota.expiry = expiry_of(ARGV[at + 3])
    end
    quotas[i] = quota
  end

  local reply, charged = {allowed}, writes and allowed > 0
  local units = allowed == 1 and ARGV[a + 1] or text(allowed * cost)
  for i, quota in ipairs(quotas) do
    if charged and quota.value then
      call('INCRBY', quota.key, units)
    elseif charged then
      call('SET', quota.key, units, quota.option, quota.expiry)
    end
    if quota.option and (charged or quota.value) then
      if writes and quota.value then
        set_expiry(quota.key, quota.option, quota.expiry)
      end
      quota.left = quota.expiry - (quota.option == 'PX' and 0 or now_ms())
    end
    reply[3 * i - 1], reply[3 * i], reply[3 * i + 1] = quota.limit, quota.value or '0', quota.left
  end

  if charged and receipt then
    kept = {'taken', ARGV[a + 1]}
    for i, quota in ipairs(quotas) do
      local mark = mark_window(KEYS[k + count + i], quota, receipt, now)
      kept[i + 2] = table.concat({quota.name, mark, quota.limit, quota.value or '0', text(quota.left)}, ' ')
    end
    remember(receipt, fingerprint, ARGV[a + 4], table.concat(kept, ' '))
  end
  return reply
end)
