-- The index of a board whose ties go to whoever was first.
--
-- It is a sorted set of the same scores, whose members are "<stamp><member>". The hash of places has each
-- member's stamp, and under "" a count of the stamps so far, which is negative where the highest score is best.
-- Other code may write to the board alone, so the index is used only as long as it is found to agree.
local STAMP_BYTES, FIRST_STAMP = 14, 5e13

-- Returns nil, for the caller to pass on.
local function distrust(board)
  board.indexed = false
  board.warning = 'UNINDEXED'
  return nil
end

local function check_index(board, size)
  board.indexed = board.first
  if board.first and size > 0 then
    local stamps = call('HGET', board.places, '')
    local same_order = stamps and (stamps + 0 > 0) == board.asc
    if not same_order or call('ZCARD', board.index) ~= size then
      distrust(board)
    end
  end
end

-- Returns the entry of a member that has this score on the board, or nil without a trusted index.
local function entry_of(board, member, score)
  if not board.indexed then
    return nil
  end
  local entry = (call('HGET', board.places, member) or '') .. member
  if call('ZSCORE', board.index, entry) ~= score then
    return distrust(board)
  end
  return entry
end

-- entries is a range of the index, with scores.
local function members_of(entries)
  local members = {}
  for i = 1, #entries, 2 do
    members[#members + 1] = entries[i]:sub(STAMP_BYTES + 1)
  end
  return members
end

-- Returns whether the board has these scores for these members.
local function agrees(board, members, entries)
  local scores = call('ZMSCORE', board.key, unpack(members))
  for i = 1, #members do
    if scores[i] ~= entries[2 * i] then
      return false
    end
  end
  return true
end
