-- A receipt makes a write safe to resend. It is the string
-- "<fingerprint of the arguments> <what the operation keeps>".
--
-- Returns what was kept, or nil for a new request id.
local function recall(key, fingerprint)
  local receipt = call('GET', key)
  if not receipt then
    return nil
  end
  if receipt:sub(1, #fingerprint + 1) ~= fingerprint .. ' ' then
    error({err = 'ERR this ID was already used with other arguments; use a new one for a new request'})
  end
  return receipt:sub(#fingerprint + 2)
end

local function remember(key, fingerprint, ttl_ms, kept)
  call('SET', key, fingerprint .. ' ' .. kept, 'PX', ttl_ms)
end
