-- Takes a lock whoever waits for it, or restarts the ttl of one that this token holds. It is lock_queue.lua
-- for a caller that needs no queue, no claim, no label and no time left, which stores the same for half the work.
--
-- Keys:   1 the lock
--         2 its fence
-- Args:   1 token
--         2 its SHA-1
--         3 ttl in ms
-- Result: the fence, or nil if another token holds the lock
-- Cost:   O(1)
--include serve
--include clock
--include hold

local function take_again(key, fence_key, token, ttl)
  --include lock_take
  local channel = fence_key:gsub('fence$', 'free')
  return take_lock({key = key, fence_key = fence_key, token = token, ttl = ttl, channel = channel}, token)[1]
end

-- One MGET costs far less than a GET a key. A lock that it finds held stays so for the whole call.
local stored = call('MGET', unpack(KEYS))
local now, now_number, last_ttl, fence_ttl

return serve(function(k, a)
  local key, fence_key = KEYS[k + 1], KEYS[k + 2]
  local token, owner, ttl = ARGV[a + 1], ARGV[a + 2], ARGV[a + 3]

  local holder, record = stored[k + 1], stored[k + 2]
  if not holder then
    if not now then
      now_number = now_us()
      now = text(now_number)
    end
    if call('SET', key, token, 'NX', 'PX', ttl) then
      local last = record and record:match('^(%d+) %S+ %S+$')
      local fence = last and last + 0 >= now_number and text(last + 1) or now
      if ttl ~= last_ttl then
        last_ttl, fence_ttl = ttl, text(ttl + FENCE_GRACE_MS)
      end
      call('SET', fence_key, fence .. ' ' .. owner .. ' -', 'PX', fence_ttl)
      return fence == now and now_number or fence + 0
    end
    -- An earlier step has taken it, or it is of another type.
    holder = call('GET', key)
  end
  return holder == token and take_again(key, fence_key, token, ttl)
end)
