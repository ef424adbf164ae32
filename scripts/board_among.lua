-- Looks members up on a board.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
--         6... the members
-- Result: {place, rank, member, score} for each that is present
-- Cost:   O(log N) a member
--include serve
--include clock
--include board
--include board_rank

return serve(function(k, a, _, _, args)
  local first_member, last_member = a + 6, a + args
  local board = open_board(k, a)

  local found = {}
  for i = first_member, last_member do
    local member = ARGV[i]
    local place = place_of(board, member)
    if place then
      local score = call('ZSCORE', board.key, member)
      found[#found + 1] = {place, rank_of(board, place, score), member, score}
    end
  end
  return found
end)
