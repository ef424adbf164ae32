--include board_index

local function open_for_reading(k, a)
  local board = open_board(k, a)
  if board.first then
    check_index(board, call('ZCARD', board.key))
  end
  return board
end

local function count_better(board, key, score)
  if board.asc then
    return call('ZCOUNT', key, '-inf', '(' .. score)
  end
  return call('ZCOUNT', key, '(' .. score, '+inf')
end

-- A member's place in the order, from 0, or false if it is absent.
local function place_of(board, member)
  local rank = board.asc and 'ZRANK' or 'ZREVRANK'
  local score = board.indexed and call('ZSCORE', board.key, member)
  local entry = score and entry_of(board, member, score)
  if entry then
    if count_better(board, board.index, score) == count_better(board, board.key, score) then
      return call(rank, board.index, entry)
    end
    distrust(board)
  end
  return call(rank, board.key, member)
end

-- With shared ties, a rank is the number of strictly better scores.
local function rank_of(board, place, score)
  return board.shared and count_better(board, board.key, score) or place
end
