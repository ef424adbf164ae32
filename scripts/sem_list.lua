-- Lists the holders of a semaphore.
--
-- Keys:   1-4 see lib/semaphore.lua
-- Result: see lib/listing.lua
-- Cost:   O(N) for N holders
--include serve
--include semaphore
--include listing

return serve(function(k)
  local semaphore = semaphore_at(k)
  local rows = {call('ZCARD', KEYS[k + 3])}

  local live = call('ZRANGEBYSCORE', semaphore.holders, '(' .. text(now_ms()), '+inf', 'WITHSCORES')
  local owners = {}
  for i = 1, #live / 2 do
    owners[i] = live[2 * i - 1]
  end
  for i, holder in ipairs(read_holders(semaphore, owners)) do
    rows[i + 1] = holder_row(holder.fence, live[2 * i] - now_ms(), holder.label)
  end
  return rows
end)
