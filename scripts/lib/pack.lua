-- A packed value is a type letter, a count and ":". Then come that many bytes,
-- or for a table that many packed keys and values.
local function pack(value, parts)
  local kind = type(value)
  if kind ~= 'table' then
    local bytes = kind == 'number' and string.format('%.17g', value) or tostring(value)
    local letter = kind == 'nil' and 'b' or kind:sub(1, 1)
    parts[#parts + 1] = letter .. #bytes .. ':' .. bytes
    return parts
  end
  local header = #parts + 1
  local count = 0
  parts[header] = ''
  for key, item in pairs(value) do
    pack(key, parts)
    pack(item, parts)
    count = count + 1
  end
  parts[header] = 't' .. count .. ':'
  return parts
end

local function unpack_at(packed, at)
  local _, colon, kind, count = packed:find('(%a)(%d+):', at)
  at = colon + 1
  if kind == 't' then
    local value = {}
    for _ = 1, count + 0 do
      local key, after = unpack_at(packed, at)
      value[key], at = unpack_at(packed, after)
    end
    return value, at
  end
  local bytes = packed:sub(at, colon + count)
  local value = kind == 's' and bytes or kind == 'n' and bytes + 0 or bytes == 'true'
  return value, at + count
end
