-- quota_take.lua for one unit of one quota with a request id, which stores the same for half the work.
--
-- Keys:   1 the quota
--         2 its window's mark
--         3 the receipt
-- Args:   1 limit
--         2 window (lib/window.lua)
--         3 how the receipt starts: "<fingerprint> taken 1 <name> "
--         4 receipt ttl in ms
-- Result: 1 if the call is allowed, else 0
-- Cost:   O(1)
--include serve
--include clock

-- No duration is as long as two boundaries, and it needs none of these functions.
local function open_window(window)
  if #window <= 16 then
    return 'PX', window, window + 0
  end
  --include window
  local option, expiry = expiry_of(window)
  return option, expiry, expiry - (option == 'PX' and 0 or now_ms())
end

-- One MGET costs far less than three reads a step. It is out of date for a quota that an earlier step has charged.
local stored = call('MGET', unpack(KEYS))
local charged = {}
-- No window ends within a call, so one mark serves all that it opens.
local now, new_mark
-- The steps of a run share its arguments, and what has been worked out from them.
local run, limit_text, limit, start, receipt_ttl, option, expiry, span, span_end, first_receipt

return serve(function(k, a)
  local key, mark_key, receipt_key = KEYS[k + 1], KEYS[k + 2], KEYS[k + 3]
  if a ~= run then
    limit_text = ARGV[a + 1]
    limit = limit_text + 0
    start = ARGV[a + 3]
    receipt_ttl = ARGV[a + 4]
    run = a
    option = nil
  end

  local value, mark, receipt = stored[k + 1], stored[k + 2], stored[k + 3]
  if charged[key] then
    value, mark, receipt = unpack(call('MGET', key, mark_key, receipt_key))
  end
  if receipt then
    --include quota/replay
    return replay(receipt, start:match('%S+'), 1) and 1
  elseif not now then
    -- The clock is read before any PTTL, so that their sum is never past a window's end.
    now = now_ms()
    new_mark = redis.sha1hex(text(now_us()) .. receipt_key):sub(1, 16)
  end
  if value and not (#value < 19 and value:find('^[1-9]%d*$')) then
    --include integer
    get_integer(key)
  end

  local left = value and call('PTTL', key) or -1
  if left == -1 and not option then
    option, expiry, span = open_window(ARGV[a + 2])
    span_end = text(now + span)
    first_receipt = start .. new_mark .. ' ' .. limit_text .. ' 0 ' .. span
  end
  if not value then
    -- MGET reads a key of another type as missing. GET, also as an option of SET, raises WRONGTYPE instead.
    if limit == 0 then
      return call('GET', key) or 0
    end
    charged[key] = true
    call('SET', key, '1', option, expiry, 'GET')
    call('SET', mark_key, new_mark, 'PXAT', span_end)
    call('SET', receipt_key, first_receipt, 'PX', receipt_ttl)
    return 1
  end

  local allowed = value + 0 < limit
  if allowed then
    charged[key] = true
    call('INCR', key)
  end
  if left == -1 then
    call(option == 'PX' and 'PEXPIRE' or 'PEXPIREAT', key, expiry)
    left = span
  end
  if not allowed then
    return 0
  elseif not mark then
    mark = new_mark
    call('SET', mark_key, mark, 'PXAT', text(now + left))
  end
  call('SET', receipt_key, start .. mark .. ' ' .. limit_text .. ' ' .. value .. ' ' .. left, 'PX', receipt_ttl)
  return 1
end)
