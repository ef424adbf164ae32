-- The guard that lets a team's script run only while a token holds a lock (see custom.lua).
--
-- Keys:   1 the lock
-- Args:   1 token
-- Result: the script's
-- Cost:   O(1)
return function(k, a, _, proceed)
  local key = KEYS[k + 1]
  local token = ARGV[a + 1]

  if call('GET', key) ~= token then
    return {err = 'NOTHELD this token does not hold the lock, so nothing was done'}, false
  end
  return proceed()
end
