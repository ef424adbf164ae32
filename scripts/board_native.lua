-- Runs one sorted-set command on the key of the period that Redis's clock is in.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
--         6 the command
--         7... what follows its key
-- Result: the command's
-- Cost:   the command's
--include serve
--include clock
--include board

return serve(function(k, a, _, _, args)
  local command = ARGV[a + 6]
  local first_arg, last_arg = a + 7, a + args
  local board = open_board(k, a)

  return answer(board, call(command, board.key, unpack(ARGV, first_arg, last_arg)))
end)
