-- Removes members from a board.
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
--include board_leftovers

local function remove_from_plain(board, members)
  local index, places, data = companions_of(board)
  local removed = call('ZREM', board.key, unpack(members))
  if redis.pcall('EXISTS', board.key) == 0 then
    redis.pcall('UNLINK', index, places, data)
  else
    redis.pcall('HDEL', data, unpack(members))
  end
  return removed
end

return serve(function(k, a, _, _, args)
  local members = {unpack(ARGV, a + 6, a + args)}
  local board = open_for_writing(k, a, false)

  if not board.rich then
    return answer(board, remove_from_plain(board, members))
  end
  local removed = remove_members(board, members)
  finish_write(board)
  return answer(board, removed)
end)
