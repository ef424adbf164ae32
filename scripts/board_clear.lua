-- Removes a board. Redis frees a large one in the background.
--
-- Keys:   see lib/board.lua
-- Args:   see lib/board.lua
-- Result: 1 if there was a board, else 0
-- Cost:   O(1)
--include serve
--include clock
--include board

return serve(function(k, a)
  local key = open_board(k, a).key
  -- ZCARD raises WRONGTYPE, which saves a key that is not a board.
  return call('ZCARD', key) > 0 and call('UNLINK', key) or 0
end)
