-- Lists the runner of a once-record.
--
-- Keys:   1-4 see lib/once.lua
-- Result: see lib/listing.lua
-- Cost:   O(1)
--include serve
--include once
--include listing

return serve(function(k)
  local once = open_once(k, '')
  local waiters = call('ZCARD', KEYS[k + 3])

  if not once.running then
    return {waiters}
  end
  return {waiters, holder_row(once.fence, once.left, label_of(call('HGET', once.record, 'label'), once.fence))}
end)
