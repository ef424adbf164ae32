-- Runs an operation for every caller of one script call.
--
-- ARGV is a series of runs, each: steps, times, keys a step, argument count,
-- then the arguments, which all steps of the run share. KEYS holds the keys of
-- all steps in order. A step stands for `times` identical calls.
--
-- operation(k, a, times, keys, args) finds its keys from KEYS[k + 1] and its
-- arguments from ARGV[a + 1]. The result is one reply a step; an error fails
-- only its own step.
local call, KEYS, ARGV, tonumber = redis.call, KEYS, ARGV, tonumber

local function serve(operation)
  local replies, n, k, a = {}, 0, 0, 0
  local last, times, keys, args
  -- One pcall covers the rest of a run, and is made again after a step that fails.
  local function finish_run()
    while n < last do
      replies[n + 1] = operation(k, a, times, keys, args) or false
      n, k = n + 1, k + keys
    end
  end
  while a < #ARGV do
    last, times, keys, args = n + ARGV[a + 1], ARGV[a + 2] + 0, ARGV[a + 3] + 0, ARGV[a + 4] + 0
    a = a + 4
    while n < last do
      local ok, cause = pcall(finish_run)
      if not ok then
        replies[n + 1] = type(cause) == 'table' and cause.err and cause or {err = tostring(cause)}
        n, k = n + 1, k + keys
      end
    end
    a = a + args
  end
  return replies
end
