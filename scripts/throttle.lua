-- One step of the generic cell rate algorithm. The key holds the time, in
-- microseconds since 1970, at which the limiter is empty again.
--
-- Keys:   1 the limiter
-- Args:   1 microseconds that this call adds
--         2 microseconds that the limiter holds
-- Result: {1 if limited or else 0, microseconds until it is empty after this call}
-- Cost:   O(1)
--include serve
--include clock
--include integer

return serve(function(k, a)
  local key = KEYS[k + 1]
  local adds = ARGV[a + 1] + 0
  local holds = ARGV[a + 2] + 0

  local now = now_us()
  local empty_at = (get_integer(key) or 0) + 0
  if empty_at > 2 ^ 53 then
    -- The redis-cell module leaves nanoseconds.
    empty_at = math.floor(empty_at / 1000)
  end
  if empty_at > 2 ^ 53 then
    return {err = 'ERR the key holds a time past 2^53 microseconds'}
  end
  local filled = math.max(empty_at - now, 0)
  if filled + adds > holds then
    return {1, filled}
  end
  filled = filled + adds
  if adds > 0 then
    call('SET', key, text(now + filled), 'PX', text(math.ceil(filled / 1000)))
  end
  return {0, filled}
end)
