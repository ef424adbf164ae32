-- Ends a quota's window.
--
-- Keys:   1 the quota
--         2 its window mark
-- Result: 1 if a window was running, else 0
-- Cost:   O(1)
--include serve
--include integer

return serve(function(k)
  local key = KEYS[k + 1]
  local mark_key = KEYS[k + 2]

  local running = get_integer(key)
  call('DEL', key, mark_key)
  return running and 1 or 0
end)
