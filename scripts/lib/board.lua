-- Every board script starts with the same keys and arguments.
--
-- Keys: 1... the sorted set, or those of the periods that may be the current one
-- Args: 1 order: "desc" or "asc"
--       2 ties: "shared" or ""
--       3 the most members kept, "0" for no cap
--       4 periods: "", or "<from> <until> <expires>" in ms since 1970 for each key
--       5 the error for when Redis's clock is in none of them
local function open_board(k, a)
  local first_key = k + 1
  local order = ARGV[a + 1]
  local ties = ARGV[a + 2]
  local cap = ARGV[a + 3] + 0
  local periods = ARGV[a + 4]
  local no_period_error = ARGV[a + 5]

  local board = {key = KEYS[first_key], asc = order == 'asc', shared = ties == 'shared', cap = cap}
  if periods == '' then
    return board
  end
  local now = now_ms()
  local period_key = first_key
  for from, to, expires in periods:gmatch('(%d+) (%d+) (%d+)') do
    if from + 0 <= now and now < to + 0 then
      board.key = KEYS[period_key]
      board.expires = expires
      return board
    end
    period_key = period_key + 1
  end
  error({err = no_period_error})
end
