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
  local replies, n, k, a, pcall = {}, 0, 0, 0, pcall
  while a < #ARGV do
    local steps, times, keys, args = ARGV[a + 1] + 0, ARGV[a + 2] + 0, ARGV[a + 3] + 0, ARGV[a + 4] + 0
    a = a + 4
    for _ = 1, steps do
      local ok, reply = pcall(operation, k, a, times, keys, args)
      if not ok and not (type(reply) == 'table' and reply.err) then
        reply = {err = tostring(reply)}
      end
      n, k = n + 1, k + keys
      replies[n] = reply or false
    end
    a = a + args
  end
  return replies
end
