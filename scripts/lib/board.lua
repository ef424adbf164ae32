-- Every board script starts with the same keys and arguments.
--
-- Keys: with the trait h, the key of the board without periods. Then for the board, or for each period that may be
--       the current one: its sorted set; and with the trait f or d, its index, places and data (lib/board_index.lua)
-- Args: 1 order: "desc" or "asc"
--       2 traits, any of: s shared ties, f first ties, d data, h look for members that its periods hide
--       3 the most members kept, "0" for no cap
--       4 periods: "", or for each "<from> <until> <expires> <final, or 0>" in ms since 1970
--       5 the error for when Redis's clock is in none of them

-- Returns the place of the period's first key.
local function find_period(board, periods, at, no_period_error)
  local now = now_ms()
  for from, to, expires, final in periods:gmatch('(%d+) (%d+) (%d+) (%d+)') do
    if from + 0 <= now and now < to + 0 then
      board.expires = expires
      board.final = final ~= '0' and now >= final + 0
      return at
    end
    at = at + (board.rich and 4 or 1)
  end
  error({err = no_period_error})
end

local function open_board(k, a)
  local at = k + 1
  local order = ARGV[a + 1]
  local traits = ARGV[a + 2]
  local cap = ARGV[a + 3] + 0
  local periods = ARGV[a + 4]
  local no_period_error = ARGV[a + 5]

  local board = {key = false, asc = order == 'asc', cap = cap}
  if traits ~= '' then
    board.shared = traits:find('s')
    board.first = traits:find('f')
    board.has_data = traits:find('d')
    board.rich = board.first or board.has_data
    if traits:find('h') then
      board.warning = call('EXISTS', KEYS[at]) == 1 and 'HIDDEN'
      at = at + 1
    end
  end
  if periods ~= '' then
    at = find_period(board, periods, at, no_period_error)
  end
  board.key = KEYS[at]
  if board.rich then
    board.index = KEYS[at + 1]
    board.places = KEYS[at + 2]
    board.data = KEYS[at + 3]
  end
  return board
end

-- A warning for the sidecar's report is a status, which comes before the result.
local function answer(board, result)
  return board.warning and {{ok = board.warning}, result or false} or result
end
