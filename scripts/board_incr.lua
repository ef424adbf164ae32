-- Adds to a member's score.
--
-- Keys:   see lib/board.lua; with a request id, then the receipt
-- Args:   see lib/board.lua; then member, delta, fingerprint ("" without an id), receipt ttl in ms
-- Result: the new score, as text
-- Cost:   O(log N)
--
-- The receipt keeps that score.
--include serve
--include clock
--include receipt
--include board
--include board_write

return serve(function(k, a, _, keys)
  local member, delta, fingerprint, receipt = ARGV[a + 6], ARGV[a + 7], ARGV[a + 8], KEYS[k + keys]
  local kept = fingerprint ~= '' and recall(receipt, fingerprint)
  if kept then
    return kept
  end
  local board = open_board(k, a)
  if math.abs((call('ZSCORE', board.key, member) or 0) + delta) > 2 ^ 53 - 1 then
    return {err = 'ERR the new score would be beyond +/-9007199254740991 (2^53-1), where scores are no longer exact'}
  end
  local score = call('ZINCRBY', board.key, delta, member)
  settle(board, 1)
  if fingerprint ~= '' then
    remember(receipt, fingerprint, ARGV[a + 9], score)
  end
  return score
end)
