-- The steps of every write. It needs lib/board_index.lua.

local function open_for_writing(k, a, scores)
  local board = open_board(k, a)
  if scores and board.final then
    error({err = 'ERR this period has ended and its grace has passed, so its scores are final'})
  end
  if board.rich then
    local size = call('ZCARD', board.key)
    if size == 0 and call('EXISTS', board.index, board.places, board.data) > 0 then
      call('UNLINK', board.index, board.places, board.data)
    end
    check_index(board, size)
  end
  return board
end

-- Follows the change of a member's score, from before or from none.
local function note_score(board, member, before, score)
  if not before and board.has_data then
    call('HDEL', board.data, member)
  end
  local entry = before and entry_of(board, member, before)
  if not board.indexed or score == before then
    return
  end
  local stamp = text(FIRST_STAMP + call('HINCRBY', board.places, '', board.asc and 1 or -1))
  call('HSET', board.places, member, stamp)
  call('ZADD', board.index, score, stamp .. member)
  -- ZREM comes last: an emptied index is deleted, and a migrating slot then stops the script half done.
  if entry then
    call('ZREM', board.index, entry)
  end
end

-- condition is "GT" or "LT" to keep the best, or "" to overwrite. Returns whether the score changed.
local function put_score(board, condition, score, member)
  local before = board.rich and call('ZSCORE', board.key, member)
  local count
  if condition == '' then
    count = call('ZADD', board.key, 'CH', score, member)
  else
    count = call('ZADD', board.key, condition, 'CH', score, member)
  end
  if count == 1 and board.rich then
    note_score(board, member, before, score)
  end
  return count == 1
end

-- Removes members of a board that has companions, and returns how many it had.
local function remove_members(board, members)
  for i = 1, board.indexed and #members or 0 do
    local stamp = call('HGET', board.places, members[i])
    if stamp then
      call('ZREM', board.index, stamp .. members[i])
    end
  end
  local removed = call('ZREM', board.key, unpack(members))
  if call('EXISTS', board.key) == 0 then
    call('UNLINK', board.index, board.places, board.data)
  else
    call('HDEL', board.places, unpack(members))
    call('HDEL', board.data, unpack(members))
  end
  return removed
end

local function worst_members(board, from, to)
  if board.indexed then
    local entries = call('ZRANGE', board.index, from, to, 'WITHSCORES')
    local members = members_of(entries)
    if #members > 0 and agrees(board, members, entries) then
      return members
    end
    distrust(board)
  end
  return call('ZRANGE', board.key, from, to)
end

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
  local from = board.asc and -excess or 0
  local to = from + excess - 1
  if board.rich then
    remove_members(board, worst_members(board, from, to))
  else
    call('ZREMRANGEBYRANK', board.key, from, to)
  end
  return true
end

local function finish_write(board)
  if board.first and not board.indexed then
    call('UNLINK', board.index, board.places)
  end
  if board.expires then
    for _, key in ipairs({board.key, board.index, board.places, board.data}) do
      call('PEXPIREAT', key, board.expires)
    end
  end
end
