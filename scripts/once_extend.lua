-- Replaces the ttl of this token's run.
--
-- Keys:   1-4 see lib/once.lua
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 ms for which a run is remembered past its ttl
--         5 only for a renewal, which never shortens: the fence that the run must have
-- Result: 1 extended, 0 not running; for a renewal that is not, that of lib/ending.lua
-- Cost:   O(1)
--include serve
--include once

return serve(function(k, a, _, _, args)
  local once = open_once(k, ARGV[a + 1])
  local ttl = ARGV[a + 2] + 0
  local channel = ARGV[a + 3]
  local memory = ARGV[a + 4]
  local renewed = args > 4 and ARGV[a + 5]

  local runs = once.running and once.latest
  if renewed and not (runs and once.fence == renewed) then
    --include ending
    -- A missing record proves no loss, since a result may be kept very briefly.
    return ending(channel, renewed, once.fence or text(renewed + 1), once.latest and once.fence == renewed and not once.done)
  elseif not runs then
    return 0
  end
  if not renewed or once.left < ttl then
    run_for(once, ttl, memory, channel)
  end
  return 1
end)
