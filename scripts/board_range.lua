-- Reads neighbouring entries of a board.
--
-- Keys:   see lib/board.lua
-- Args:   1-5 see lib/board.lua
--         6 the first place
--         7 the last place
--         8 the member from which both count, or "" for the top
-- Result: {first place, its rank, {member, score, ...}, {data, ...} on a board that has it}; empty if there are none
-- Cost:   O(log N + entries)
--include serve
--include clock
--include board
--include board_rank

-- Returns the index's entries in place of the board's, unless they differ in more than the order of ties.
local function by_index(board, range, first, last, plain)
  local entries = call(range, board.index, first, last, 'WITHSCORES')
  local members = members_of(entries)
  for i = 2, #plain, 2 do
    if entries[i] ~= plain[i] then
      return distrust(board)
    end
    entries[i - 1] = members[i / 2]
  end
  return agrees(board, members, entries) and entries or distrust(board)
end

local function data_of(board, entries)
  local members = {}
  for i = 1, #entries, 2 do
    members[#members + 1] = entries[i]
  end
  return call('HMGET', board.data, unpack(members))
end

local function read_range(board, from, to, member)
  local origin = member == '' and 0 or place_of(board, member)
  if not origin then
    return {}
  end
  local range = board.asc and 'ZRANGE' or 'ZREVRANGE'
  local first = math.max(origin + from, 0)
  local first_text, last_text = text(first), text(origin + to)
  local entries = call(range, board.key, first_text, last_text, 'WITHSCORES')
  if #entries == 0 then
    return {}
  elseif board.indexed then
    entries = by_index(board, range, first_text, last_text, entries)
  end
  if not entries then
    return read_range(board, from, to, member)
  end
  local first_score = entries[2]
  return {first, rank_of(board, first, first_score), entries, board.has_data and data_of(board, entries)}
end

return serve(function(k, a)
  local from = ARGV[a + 6]
  local to = ARGV[a + 7]
  local member = ARGV[a + 8]
  local board = open_for_reading(k, a)

  local entries = read_range(board, from, to, member)
  return answer(board, entries)
end)
