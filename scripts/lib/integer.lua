-- Returns a key's value as text that INCRBY would accept, or false if it is missing.
local function get_integer(key)
  local value = call('GET', key)
  if not value or value == '0' then
    return value
  end
  local digits = value:match('^%-?([1-9]%d*)$')
  local fits = digits and (#digits < 19 or (#digits == 19 and digits <= '9223372036854775807'))
  if not fits and value ~= '-9223372036854775808' then
    error({err = 'ERR the key holds a value that is not an integer'})
  end
  return value
end
