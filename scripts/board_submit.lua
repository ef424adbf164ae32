-- Records one score, and says where its member stands.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
--         6 "GT" or "LT"
--         7 score
--         8 member
--         9 its data, if any was given
-- Result: {1 if improved or else 0, rank or nil, best score or nil, the board's size}
-- Cost:   O(log N)
--include serve
--include clock
--include board
--include board_rank
--include board_write

return serve(function(k, a, _, _, args)
  local condition = ARGV[a + 6]
  local score = ARGV[a + 7]
  local member = ARGV[a + 8]
  local data = args > 8 and ARGV[a + 9]
  local board = open_for_writing(k, a, true)

  local improved = put_score(board, condition, score, member)
  if improved and data then
    call('HSET', board.data, member, data)
  end
  trim(board, 1)
  local best = call('ZSCORE', board.key, member)
  local rank = best and rank_of(board, place_of(board, member), best)
  finish_write(board)
  return answer(board, {improved and best and 1 or 0, rank, best, call('ZCARD', board.key)})
end)
