-- Ends the run that has this fence, whoever has it, so that the next caller starts one.
--
-- Keys:   1-4 see lib/once.lua
-- Args:   1 the fence
--         2 wake-up channel
-- Result: 1 broken, 0 that run is over
-- Cost:   O(1)
--include serve
--include once
--include queue
--include ending

return serve(function(k, a)
  local once = open_once(k, '')
  local wanted = ARGV[a + 1]
  local channel = ARGV[a + 2]

  if not once.running or once.fence ~= wanted then
    return 0
  end
  forget(once)
  note_break(channel, wanted, once.left)
  announce_vacancy(open_queue(k + 2), channel)
  return 1
end)
