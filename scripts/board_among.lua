-- Looks members up on a board.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
--         6... the members
-- Result: {place, rank, member, score, data on a board that has it} for each that is present
-- Cost:   O(log N) a member
--include serve
--include clock
--include board
--include board_rank

local function look_up(board, first_member, last_member)
  local found = {}
  for i = first_member, last_member do
    local member = ARGV[i]
    local place = place_of(board, member)
    if place then
      local score = call('ZSCORE', board.key, member)
      found[#found + 1] = {place, rank_of(board, place, score), member, score, board.has_data and call('HGET', board.data, member)}
    end
  end
  return found
end

return serve(function(k, a, _, _, args)
  local first_member, last_member = a + 6, a + args
  local board = open_for_reading(k, a)

  local indexed = board.indexed
  local found = look_up(board, first_member, last_member)
  if indexed ~= board.indexed then
    -- All places must come from one order.
    found = look_up(board, first_member, last_member)
  end
  return answer(board, found)
end)
