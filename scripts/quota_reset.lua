-- Ends a quota's window.
--
-- Keys:   the quota, its window mark
-- Result: 1 if a window was running, else 0
-- Cost:   O(1)
--include serve
--include integer

return serve(function(k)
  local running = get_integer(KEYS[k + 1])
  call('DEL', KEYS[k + 1], KEYS[k + 2])
  return running and 1 or 0
end)
