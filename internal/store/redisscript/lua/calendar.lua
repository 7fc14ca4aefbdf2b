-- windowEnd is the end of the window that holds t. Lua knows no time zones, so
-- a calendar window comes with a list of the ends around the present.
local function windowEnd(t, period, ends)
  for offset = 1, #ends, 7 do
    local ending = unpackFrom('<I7', ends, offset)
    if ending > t then return ending end
  end
  return t - t % period + period
end
