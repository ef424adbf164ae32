-- INCRBYFLOAT and HINCRBYFLOAT, without the exponents that the store would spend hours writing out.
-- ARGV: the command's name, the key, for a hash the field, and the increment.
-- Result: that of the command. Cost: O(1).
local name, key, field, increment = ARGV[1], ARGV[2], ARGV[3], ARGV[#ARGV]

local stored
if name == 'INCRBYFLOAT' then
  stored = redis.pcall('GET', key)
else
  stored = redis.pcall('HGET', key, field)
end
for _, number in ipairs({increment, stored}) do
  if type(number) == 'string' and string.find(number, '[eEpP][+-]?%d%d%d%d') then
    return redis.error_reply('ERR value is not a valid float')
  end
end
return redis.pcall(unpack(ARGV))
