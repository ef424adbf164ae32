-- Gives up this token's run, so that the next caller starts one.
--
-- Keys:   1-4 see lib/once.lua
-- Args:   1 token
--         2 wake-up channel
--         3 the claim that must still stand, "" for any
-- Result: 1 given up, 0 not the latest runner or done, -1 the runner but the claim is gone
-- Cost:   O(1)
--include serve
--include once
--include queue

return serve(function(k, a)
  local once = open_once(k, ARGV[a + 1])
  local channel = ARGV[a + 2]
  local needed_claim = ARGV[a + 3]
  local queue = open_queue(k + 2)

  if not once.latest or once.done then
    return 0
  elseif needed_claim ~= '' and once.claim ~= needed_claim then
    return -1
  end
  -- A run that its caller was never told of must not cost a slow earlier runner its DONE.
  local prior = needed_claim ~= '' and call('HGET', once.record, 'prior') or ''
  if prior == '' then
    forget(once)
  else
    call('DEL', once.run)
    call('HSET', once.record, 'owner', prior, 'claim', '-')
  end
  announce_vacancy(queue, channel)
  return 1
end)
