-- Stands for serve.lua in a call that has one caller, whose keys, arguments and reply are the call's own.
local call, KEYS, ARGV, tonumber = redis.call, KEYS, ARGV, tonumber

local function serve(operation)
  local ok, result = pcall(operation, 0, 0, 1, #KEYS, #ARGV)
  if ok then
    return result or false
  end
  return type(result) == 'table' and result.err and result or {err = tostring(result)}
end
