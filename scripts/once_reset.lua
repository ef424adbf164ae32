-- Forgets work that is done.
--
-- Keys:   1-4 see lib/once.lua
-- Result: 1 if it was done, else 0
-- Cost:   O(1)
--include serve
--include once

return serve(function(k)
  local once = open_once(k, '')

  if not once.done then
    return 0
  end
  forget(once)
  return 1
end)
