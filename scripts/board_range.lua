-- Reads neighbouring entries of a board.
--
-- Keys:   see lib/board.lua
-- Args:   see lib/board.lua; then the first and last place, counted from the
--         member that follows, or from the top if that is ""
-- Result: {first place, its rank, {member, score, ...}}; empty if there are none
-- Cost:   O(log N + entries)
--include serve
--include clock
--include board
--include board_rank

return serve(function(k, a)
  local board, member = open_board(k, a), ARGV[a + 8]
  local origin = member == '' and 0 or place_of(board, member)
  if not origin then
    return {}
  end
  local first = math.max(origin + ARGV[a + 6], 0)
  local entries = call(board.asc and 'ZRANGE' or 'ZREVRANGE', board.key, text(first), text(origin + ARGV[a + 7]), 'WITHSCORES')
  if #entries == 0 then
    return {}
  end
  return {first, rank_of(board, first, entries[2]), entries}
end)
