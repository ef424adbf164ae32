-- Adds to a member's score.
--
-- Keys:   see lib/board.lua; with a request id, the last is the receipt
-- Args:   1-5 see lib/board.lua
--         6 member
--         7 delta
--         8 fingerprint, "" without a request id
--         9 receipt ttl in ms
-- Result: the new score, as text
-- Cost:   O(log N)
--
-- The receipt keeps that score.
--include serve
--include clock
--include receipt
--include board
--include board_index
--include board_write

return serve(function(k, a, _, keys)
  local member = ARGV[a + 6]
  local delta = ARGV[a + 7]
  local fingerprint = ARGV[a + 8]
  local receipt_ttl = ARGV[a + 9]
  local receipt = fingerprint ~= '' and KEYS[k + keys]

  local kept = receipt and recall(receipt, fingerprint)
  if kept then
    return kept
  end
  -- A resend is answered from its receipt even if its period is no longer kept.
  local board = open_for_writing(k, a, true)
  local before = call('ZSCORE', board.key, member)
  if math.abs((before or 0) + delta) > 2 ^ 53 - 1 then
    return {err = 'ERR the new score would be beyond +/-9007199254740991 (2^53-1), where scores are no longer exact'}
  end
  local score = call('ZINCRBY', board.key, delta, member)
  note_score(board, member, before, score)
  trim(board, 1)
  finish_write(board)
  if receipt then
    remember(receipt, fingerprint, receipt_ttl, score)
  end
  return answer(board, score)
end)
