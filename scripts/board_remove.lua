-- Removes members from a board that has companions.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
--         6... the members
-- Result: how many were on the board
-- Cost:   O(log N) a member
--include serve
--include clock
--include board
--include board_index
--include board_write

return serve(function(k, a, _, _, args)
  local members = {unpack(ARGV, a + 6, a + args)}
  local board = open_for_writing(k, a, false)

  local removed = remove_members(board, members)
  finish_write(board)
  return answer(board, removed)
end)
