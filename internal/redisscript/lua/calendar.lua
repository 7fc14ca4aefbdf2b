-- windowEnd is the end of the window that holds t. Lua knows no time zones, so
-- for calendar windows s.detail lists the ends around the present.
local function windowEnd(s, t)
  local ends = s.detail
  for offset = 1, #ends, 7 do
    local ending = unpackFrom('<I7', ends, offset)
    if ending > t then return ending end
  end
  return t - t % s.period + s.period
end
