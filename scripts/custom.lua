-- Runs a team's script, which precedes this file as the function body(KEYS, ARGV).
--
-- Keys:   the script's; with a request id, then the receipt
-- Args:   fingerprint ("" without an id), receipt ttl in ms, then the script's
-- Result: the script's
-- Cost:   the script's
--
-- The receipt keeps the script's result, packed. An error leaves no receipt.
--include serve
--include receipt

-- A packed value is a type letter, a count and ":". Then come that many bytes,
-- or for a table that many packed keys and values.
local function pack(value, parts)
  local kind = type(value)
  if kind ~= 'table' then
    local bytes = kind == 'number' and string.format('%.17g', value) or tostring(value)
    parts[#parts + 1] = (kind == 'nil' and 'b' or kind:sub(1, 1)) .. #bytes .. ':' .. bytes
    return parts
  end
  local header, pairs_in = #parts + 1, 0
  parts[header] = ''
  for key, item in pairs(value) do
    pack(item, pack(key, parts))
    pairs_in = pairs_in + 1
  end
  parts[header] = 't' .. pairs_in .. ':'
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
  return kind == 's' and bytes or kind == 'n' and bytes + 0 or bytes == 'true', at + count
end

return serve(function(k, a, _, keys, args)
  local fingerprint = ARGV[a + 1]
  local receipt = fingerprint ~= '' and KEYS[k + keys]
  local kept = receipt and recall(receipt, fingerprint)
  if kept then
    return (unpack_at(kept, 1))
  end
  local reply = body({unpack(KEYS, k + 1, k + keys - (receipt and 1 or 0))}, {unpack(ARGV, a + 3, a + args)})
  if receipt and not (type(reply) == 'table' and reply.err) then
    remember(receipt, fingerprint, ARGV[a + 2], table.concat(pack(reply, {})))
  end
  return reply
end)
