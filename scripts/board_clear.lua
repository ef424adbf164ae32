-- Removes a board. Redis frees a large one in the background.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
-- Result: 1 if there was a board, else 0
-- Cost:   O(1)
--include serve
--include clock
--include board
--include board_leftovers

return serve(function(k, a)
  local board = open_board(k, a)

  -- ZCARD raises WRONGTYPE, which saves a key that is not a board.
  local size = call('ZCARD', board.key)
  call('UNLINK', unpack({board.key, board.index, board.places, board.data}))
  if not board.rich then
    redis.pcall('UNLINK', companions_of(board))
  end
  return answer(board, size > 0 and 1 or 0)
end)
