-- Returns a key's value as text that INCRBY would accept, or false if it is missing.
local function get_integer(key)
  local value = call('GET', key)
  if value and value ~= '0' and not value:find('^%-?[1-9]%d*$') then
    error({err = 'ERR the key holds a value that is not an integer'})
  end
  return value
end
