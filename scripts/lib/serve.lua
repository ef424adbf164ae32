-- Runs an operation for every caller of one script call.
--
-- Keys: those of all steps, in order
-- Args: a series of runs, each:
--       1 steps
--       2 times: how many identical calls each step stands for
--       3 keys a step
--       4 arguments a step; negative if each step has its own
--       5... the arguments, of each step or once for all
--
-- operation(k, a, times, keys, args) finds its keys from KEYS[k + 1] and its
-- arguments from ARGV[a + 1], which is where the numbers in its header count
-- from. The result is one reply a step; an error fails only its own step.
local call, KEYS, ARGV, tonumber = redis.call, KEYS, ARGV, tonumber

local replies = {}
-- How many steps, keys and arguments are behind. Only functions may touch these: once an
-- error has been caught, the embedded store's Lua no longer shares a local with its own block.
local steps_done, keys_done, args_done = 0, 0, 0

-- One pcall covers the rest of a run, and is made again after a step that fails.
local function finish_run(operation, last, times, keys, args, stride)
  while steps_done < last do
    replies[steps_done + 1] = operation(keys_done, args_done, times, keys, args) or false
    steps_done, keys_done, args_done = steps_done + 1, keys_done + keys, args_done + stride
  end
end

local function serve(operation)
  while args_done < #ARGV do
    local a = args_done
    local last = steps_done + ARGV[a + 1]
    local times = ARGV[a + 2] + 0
    local keys = ARGV[a + 3] + 0
    local count = ARGV[a + 4] + 0
    local stride = count < 0 and -count or 0
    local args = count < 0 and stride or count
    args_done = a + 4
    while steps_done < last do
      local ok, cause = pcall(finish_run, operation, last, times, keys, args, stride)
      if not ok then
        replies[steps_done + 1] = type(cause) == 'table' and cause.err and cause or {err = tostring(cause)}
        steps_done, keys_done, args_done = steps_done + 1, keys_done + keys, args_done + stride
      end
    end
    args_done = args_done + args - stride
  end
  return replies
end
