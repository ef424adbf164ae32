-- Describes a lock.
--
-- Keys:   1 the lock
--         2 its fence
-- Result: {fence or 0 if other code set the lock, ms left or -1 without an expiry}, or nil if it is free
-- Cost:   O(1)
--include serve
--include lock

return serve(function(k)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]

  local holder = call('GET', key)
  if not holder then
    return false
  end
  local fence, owned = read_fence(fence_key, holder)
  return {owned and fence + 0 or 0, call('PTTL', key)}
end)
