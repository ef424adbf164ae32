-- Removes a board. Redis frees a large one in the background.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
-- Result: 1 if there was a board, else 0
-- Cost:   O(1)
--include serve
--include clock
--include board

return serve(function(k, a)
  local board = open_board(k, a)

  -- ZCARD raises WRONGTYPE, which saves a key that is not a board.
  if call('ZCARD', board.key) == 0 then
    return 0
  end
  return call('UNLINK', board.key)
end)
