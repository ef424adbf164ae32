-- Replaces the ttl of this token's run.
--
-- Keys:   1-4 see lib/once.lua
-- Args:   1 token
--         2 ttl in ms
--         3 wake-up channel
--         4 ms for which a run is remembered past its ttl
--         5 only for a renewal, which never shortens: the fence that the run must have
-- Result: 1 extended, 0 not running
-- Cost:   O(1)
--include serve
--include once

return serve(function(k, a, _, _, args)
  local once = open_once(k, ARGV[a + 1])
  local ttl = ARGV[a + 2] + 0
  local channel = ARGV[a + 3]
  local memory = ARGV[a + 4]
  local renewed = args > 4 and ARGV[a + 5]

  if not (once.running and once.latest) or (renewed and once.fence ~= renewed) then
    return 0
  end
  if not renewed or once.left < ttl then
    run_for(once, ttl, memory, channel)
  end
  return 1
end)
