-- Runs an operation for every caller of one script call.
--
-- Keys: those of all steps, in order
-- Args: a series of runs, each:
--       1 steps
--       2 times: how many identical calls each step stands for
--       3 keys a step
--       4 argument count
--       5... the arguments, which all steps of the run share
--
-- operation(k, a, times, keys, args) finds its keys from KEYS[k + 1] and its
-- arguments from ARGV[a + 1], which is where the numbers in its header count
-- from. The result is one reply a step; an error fails only its own step.
local call, KEYS, ARGV, tonumber = redis.call, KEYS, ARGV, tonumber

local function serve(operation)
  local replies = {}
  -- How many steps, keys and arguments are behind.
  local n, k, a = 0, 0, 0
  local last, times, keys, args
  -- One pcall covers the rest of a run, and is made again after a step that fails.
  local function finish_run()
    while n < last do
      replies[n + 1] = operation(k, a, times, keys, args) or false
      n, k = n + 1, k + keys
    end
  end
  while a < #ARGV do
    last = n + ARGV[a + 1]
    times = ARGV[a + 2] + 0
    keys = ARGV[a + 3] + 0
    args = ARGV[a + 4] + 0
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
