-- A member's place in the order, from 0, or false if it is absent.
local function place_of(board, member)
  return call(board.asc and 'ZRANK' or 'ZREVRANK', board.key, member)
end

-- With shared ties, a rank is the number of strictly better scores.
local function rank_of(board, place, score)
  if not board.shared then
    return place
  elseif board.asc then
    return call('ZCOUNT', board.key, '-inf', '(' .. score)
  end
  return call('ZCOUNT', board.key, '(' .. score, '+inf')
end
