-- Follows a write of `members` members: drops the worst beyond the cap, and
-- gives a period its expiry. A board far over a lowered cap shrinks by 1,000 a
-- call, so that Redis is never held up for long.
local function settle(board, members)
  local excess = board.cap > 0 and math.min(call('ZCARD', board.key) - board.cap, members + 1000) or 0
  if excess > 0 then
    call('ZREMRANGEBYRANK', board.key, board.asc and -excess or 0, board.asc and -1 or excess - 1)
  end
  if board.expires then
    call('PEXPIREAT', board.key, board.expires)
  end
  return excess > 0
end
