-- Lists the holder of a lock.
--
-- Keys:   1 the lock
--         2 its fence
--         3-4 see lib/queue.lua
-- Result: see lib/listing.lua
-- Cost:   O(1)
--include serve
--include clock
--include lock
--include listing

return serve(function(k)
  local key = KEYS[k + 1]
  local fence_key = KEYS[k + 2]
  local waiters = call('ZCARD', KEYS[k + 3])

  local holder = call('GET', key)
  if not holder then
    return {waiters}
  end
  local last, owned, _, label_key = read_fence(fence_key, holder)
  local fence = owned and last
  return {waiters, holder_row(fence, call('PTTL', key), label_of(label_key and redis.pcall('GET', label_key), fence))}
end)
