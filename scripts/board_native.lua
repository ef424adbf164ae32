-- Runs one sorted-set command on the key of the period that Redis's clock is in.
--
-- Keys:   see lib/board.lua
-- Args:   see lib/board.lua; then the command and what follows its key
-- Result: the command's
-- Cost:   the command's
--include serve
--include clock
--include board

return serve(function(k, a, _, _, args)
  return call(ARGV[a + 6], open_board(k, a).key, unpack(ARGV, a + 7, a + args))
end)
