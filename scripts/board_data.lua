-- Replaces a member's data.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
--         6 member
--         7 data
-- Result: 1, or 0 if the member is absent
-- Cost:   O(1)
--include serve
--include clock
--include board
--include board_index
--include board_write

return serve(function(k, a)
  local member = ARGV[a + 6]
  local data = ARGV[a + 7]
  local board = open_for_writing(k, a, false)

  if not call('ZSCORE', board.key, member) then
    return answer(board, 0)
  end
  call('HSET', board.data, member, data)
  finish_write(board)
  return answer(board, 1)
end)
