-- Describes a lock.
--
-- Keys:   the lock, its fence
-- Result: {fence or 0 if other code set the lock, ms left or -1 without an expiry}, or nil if it is free
-- Cost:   O(1)
--include serve
--include lock

return serve(function(k)
  local holder = call('GET', KEYS[k + 1])
  if not holder then
    return false
  end
  local fence, owned = read_fence(KEYS[k + 2], holder)
  return {owned and fence + 0 or 0, call('PTTL', KEYS[k + 1])}
end)
