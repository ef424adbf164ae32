-- Writes scores to a board that has a cap, periods or companions.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
--         6 "GT" or "LT" to keep the best, or "" to overwrite
--         7... score, member for each member
-- Result: how many members were changed and are still on the board
-- Cost:   O(log N) a member
--include serve
--include clock
--include board
--include board_index
--include board_write

return serve(function(k, a, _, _, args)
  local condition = ARGV[a + 6]
  local first_score, last_member = a + 7, a + args
  local board = open_for_writing(k, a, true)

  local changed = {}
  for i = first_score, last_member, 2 do
    local score, member = ARGV[i], ARGV[i + 1]
    if put_score(board, condition, score, member) then
      changed[#changed + 1] = member
    end
  end

  local kept = #changed
  local trimmed = trim(board, kept)
  finish_write(board)
  if trimmed then
    for _, member in ipairs(changed) do
      if not call('ZSCORE', board.key, member) then
        kept = kept - 1
      end
    end
  end
  return answer(board, kept)
end)
