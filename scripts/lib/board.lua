-- Every board script starts with the same keys and arguments.
--
-- Keys: the sorted set, or those of the periods that may be the current one
-- Args: order ("desc" or "asc"), ties ("shared" or ""), the most members kept ("0" for no cap),
--       periods ("", or "<from> <until> <expires>" in ms since 1970 for each key),
--       the error for when Redis's clock is in none of them
local function open_board(k, a)
  local board = {key = KEYS[k + 1], asc = ARGV[a + 1] == 'asc', shared = ARGV[a + 2] == 'shared', cap = ARGV[a + 3] + 0}
  if ARGV[a + 4] == '' then
    return board
  end
  local now = now_ms()
  for from, to, expires in ARGV[a + 4]:gmatch('(%d+) (%d+) (%d+)') do
    k = k + 1
    if from + 0 <= now and now < to + 0 then
      board.key, board.expires = KEYS[k], expires
      return board
    end
  end
  error({err = ARGV[a + 5]})
end
