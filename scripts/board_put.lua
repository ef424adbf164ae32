-- Writes scores to a board that has a cap or periods.
--
-- Keys:   see lib/board.lua
-- Args:   see lib/board.lua; then "GT" or "LT" to keep the best, or "" to
--         overwrite; then score, member for each member
-- Result: how many members were changed and are still on the board
-- Cost:   O(log N) a member
--include serve
--include clock
--include board
--include board_write

return serve(function(k, a, _, _, args)
  local board, only, changed = open_board(k, a), ARGV[a + 6], {}
  for i = a + 7, a + args, 2 do
    local score, member = ARGV[i], ARGV[i + 1]
    local count = only == '' and call('ZADD', board.key, 'CH', score, member) or call('ZADD', board.key, only, 'CH', score, member)
    if count == 1 then
      changed[#changed + 1] = member
    end
  end
  local kept = #changed
  if settle(board, kept) then
    for _, member in ipairs(changed) do
      if not call('ZSCORE', board.key, member) then
        kept = kept - 1
      end
    end
  end
  return kept
end)
