-- Returns the report that a take's receipt keeps (lib/quota/take.lua), or raises the error that a resend is due.
-- A receipt that QUOTA.CHARGE made has the fingerprint "*", since it stands for a take of any cost.
local function replay(receipt, fingerprint, cost)
  local kept, report = receipt:match('^(%S+) (.*)$')
  if kept ~= fingerprint and kept ~= '*' then
    error({err = 'ERR this ID was already used with other arguments; use a new one for a new request'})
  elseif not report:find('^taken ') then
    error({err = 'ERR this ID was refunded; take again with a new one'})
  elseif kept == fingerprint then
    return report
  end
  -- The reader of a report takes the cost from what remains, but this take has cost nothing.
  return 'taken 0' .. report:match('^%S+ %S+(.*)$'):gsub('( %S+ %S+ %S+ )(%S+)( %S+)', function(before, used, after)
    return before .. text(used - cost) .. after
  end)
end
