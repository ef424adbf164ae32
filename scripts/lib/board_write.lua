-- Follows a write of `members` members: drops the worst beyond the cap, and says
-- whether there were any. A board far over a lowered cap shrinks by 1,000 a
-- call, so that Redis is never held up for long.
local function trim(board, members)
  if board.cap == 0 then
    return false
  end
  local excess = math.min(call('ZCARD', board.key) - board.cap, members + 1000)
  if excess <= 0 then
    return false
  end
  if board.asc then
    call('ZREMRANGEBYRANK', board.key, -excess, -1)
  else
    call('ZREMRANGEBYRANK', board.key, 0, excess - 1)
  end
  return true
end

local function set_period_expiry(board)
  if board.expires then
    call('PEXPIREAT', board.key, board.expires)
  end
end
