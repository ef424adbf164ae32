-- Sets or removes one subject's own limit.
--
-- Keys:   1... those of one adjustable quota (lib/quota/core.lua)
-- Args:   1 its terms
--         2 the limit, or "" to remove it
--         3 its ttl in ms, or ""
-- Result: OK
-- Cost:   O(1)
--include serve
--include quota/core

return serve(function(k, a, _, keys)
  local quota = quotas_of(ARGV[a + 1])[1]
  local limit = ARGV[a + 2]
  local ttl = ARGV[a + 3]
  local override_key = KEYS[k + keys - 1]

  if limit == '' then
    call('DEL', override_key)
  elseif ttl == '' then
    call('SET', override_key, limit)
  else
    call('SET', override_key, limit, 'PX', ttl)
  end
  -- A bucket refills at the new rate from now on. A count that cannot be read must not stop a subject from being blocked.
  if pcall(read, quota, k, values_of(k, keys), true) then
    quota.algorithm.tend(quota)
  end
  return {ok = 'OK'}
end)
