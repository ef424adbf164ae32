-- Looks members up on a board.
--
-- Keys:   see lib/board.lua
-- Args:   see lib/board.lua; then the members
-- Result: {place, rank, member, score} for each that is present
-- Cost:   O(log N) a member
--include serve
--include clock
--include board
--include board_rank

return serve(function(k, a, _, _, args)
  local board, found = open_board(k, a), {}
  for i = a + 6, a + args do
    local member = ARGV[i]
    local place = place_of(board, member)
    if place then
      local score = call('ZSCORE', board.key, member)
      found[#found + 1] = {place, rank_of(board, place, score), member, score}
    end
  end
  return found
end)
