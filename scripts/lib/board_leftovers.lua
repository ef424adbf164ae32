-- Returns the index, places and data of a board, which an earlier config may have left beside a plain one. That does
-- not declare them, or its calls could not follow a slot that migrates, so they are to be used only by pcall.
local function companions_of(board)
  local stem = board.key:find('{', 1, true) and board.key or '{' .. board.key .. '}'
  return stem .. '#index', stem .. '#places', stem .. '#data'
end
