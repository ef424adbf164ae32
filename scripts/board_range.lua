-- Reads neighbouring entries of a board.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
--         6 the first place
--         7 the last place
--         8 the member from which both count, or "" for the top
-- Result: {first place, its rank, {member, score, ...}}; empty if there are none
-- Cost:   O(log N + entries)
--include serve
--include clock
--include board
--include board_rank

return serve(function(k, a)
  local from = ARGV[a + 6]
  local to = ARGV[a + 7]
  local member = ARGV[a + 8]
  local board = open_board(k, a)

  local origin = member == '' and 0 or place_of(board, member)
  if not origin then
    return {}
  end
  local first = math.max(origin + from, 0)
  local last = origin + to
  local entries = call(board.asc and 'ZRANGE' or 'ZREVRANGE', board.key, text(first), text(last), 'WITHSCORES')
  if #entries == 0 then
    return {}
  end
  local first_score = entries[2]
  return {first, rank_of(board, first, first_score), entries}
end)
