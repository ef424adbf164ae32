-- Charges several quotas of one subject, all or none.
--
-- Keys:   1... the quotas; with a request id, then each quota's window mark, then the receipt
-- Args:   1 cost
--         2 "take" or "peek"
--         3 fingerprint, "" without a request id
--         4 receipt ttl in ms
--         5... for each quota: name, limit, window (lib/window.lua)
-- Result: {how many of the step's calls are allowed, then for each quota:
--          limit, units used before, ms left in its window or -1 if none runs}
-- Cost:   O(1) a quota
--
-- The receipt keeps "taken <cost>", then "<name> <mark> <limit> <used> <ms left>" a quota.
--include serve
--include clock
--include integer
--include window

local function reply_of(report)
  local reply = {1}
  local charges = report:gsub('^%S+ %S+', '')
  for limit, used, left in charges:gmatch(' %S+ %S+ (%S+) (%S+) (%S+)') do
    reply[#reply + 1] = limit
    reply[#reply + 1] = used
    reply[#reply + 1] = left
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
  local cost_text = ARGV[a + 1]
  local writes = ARGV[a + 2] == 'take'
  local fingerprint = ARGV[a + 3]
  local receipt = fingerprint ~= '' and KEYS[k + keys]
  local receipt_ttl = receipt and ARGV[a + 4]
  local count = (args - 4) / 3
  local mark_keys = receipt and {unpack(KEYS, k + count + 1, k + 2 * count)}
  local quotas = {}
  for i = 1, count do
    local at = a + 2 + 3 * i
    -- Naming `left` here gives the table room for its later fields, which saves growing it.
    quotas[i] = {key = KEYS[k + i], name = ARGV[at], limit = ARGV[at + 1], window = ARGV[at + 2], left = -1}
  end

  local kept = receipt and call('GET', receipt)
  if kept then
    --include quota/replay
    return reply_of(replay(kept, fingerprint, cost_text))
  end

  -- The clock is read before any PTTL, so that their sum is never past a window's end.
  local now = receipt and now_us()
  local cost = cost_text + 0
  local allowed = times
  for i = 1, count do
    local quota = quotas[i]
    local value = get_integer(quota.key)
    quota.value = value
    if value then
      quota.left = call('PTTL', quota.key)
    end
    local room = quota.limit - (value or 0)
    if allowed * cost > room then
      allowed = math.max(math.floor(room / cost), 0)
    end
    if quota.left == -1 then
      quota.option, quota.expiry = expiry_of(quota.window)
    end
  end

  local reply = {allowed}
  local charged = writes and allowed > 0
  local units = allowed == 1 and cost_text or text(allowed * cost)
  for i = 1, count do
    local quota = quotas[i]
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
    reply[3 * i - 1] = quota.limit
    reply[3 * i] = quota.value or '0'
    reply[3 * i + 1] = quota.left
  end

  if charged and receipt then
    local parts = {fingerprint, 'taken', cost_text}
    for i = 1, count do
      local quota = quotas[i]
      local mark = mark_window(mark_keys[i], quota, receipt, now)
      parts[i + 3] = table.concat({quota.name, mark, quota.limit, quota.value or '0', text(quota.left)}, ' ')
    end
    call('SET', receipt, table.concat(parts, ' '), 'PX', receipt_ttl)
  end
  return reply
end)
