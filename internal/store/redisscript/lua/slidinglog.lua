-- The sliding log:
--
--   used = the cost of the rows later than at - period
--   a need fits when used + need <= n
--
-- It has one row for each instant at which it admitted cost, oldest first. `part`
-- is the running sum before the first row. Debt is dated into the future, n to a
-- period. logkey.lua reads and writes the rows.

local MAX_LOG = 2 ^ 20

-- logSearch is the first row whose column exceeds the bound. That is usually
-- among the oldest, so the steps start small there.
local function logSearch(s, column, bound)
  local low, high, step = s.first, s.final + 1, 0
  while low < high do
    local i = min(low + step, math.floor((low + high) / 2))
    if column(s, i) > bound then
      high = i
    else
      low = i + 1
      step = step * 2 + 1
    end
  end
  return low
end

local function logAfter(s, t)
  if s.final < s.first or logAt(s, s.final) <= t then return s.final + 1 end
  return logSearch(s, logAt, t)
end

local function logAdvance(s, at)
  local first = logAfter(s, at - s.period)
  local expired = logSum(s, first - 1)
  s.used = s.used - expired
  s.part = (s.part + expired) % SUMS
  s.first = first
end

-- clearIfFresh drops the rows of a state that advance has found fresh.
local function clearIfFresh(s)
  if s.used == 0 and s.final > 0 then logClear(s) end
end

local function logFits(s)
  return s.used + s.need <= s.n
end

-- addToRow changes the cost of row i by delta.
local function addToRow(s, i, delta)
  touch(s, i)
  s.used = s.used + delta
  for j = i, s.final do
    s.sums[j] = (s.sums[j] + delta) % SUMS
  end
end

local function logInsert(s, at, cost)
  local i = logAfter(s, at)
  if i > s.first and logAt(s, i - 1) == at then
    i = i - 1
  elseif s.final - s.first + 1 >= MAX_LOG then
    i = min(i, s.final)
    touch(s, i)
    s.ats[i] = max(s.ats[i], at + s.shift)
  else
    touch(s, i)
    for j = s.final, i, -1 do
      s.ats[j + 1], s.sums[j + 1] = s.ats[j], s.sums[j]
    end
    s.sums[i] = s.part + logSum(s, i - 1)
    s.ats[i] = at + s.shift
    s.final = s.final + 1
  end
  addToRow(s, i, cost)
end

local function logAdd(s, cost)
  clearIfFresh(s)
  cost = min(cost, s.most - s.used)
  while cost > 0 do
    local fullPeriods = math.floor(s.used / s.n)
    local portion = min(cost, s.n - s.used % s.n)
    logInsert(s, s.last + fullPeriods * s.period, portion)
    cost = cost - portion
  end
  s.fresh = s.used > 0 and logAt(s, s.final) + s.period or s.last
end

local function logRefund(s, amount)
  clearIfFresh(s)
  local i = logAfter(s, s.ticket) - 1
  if i < s.first or logAt(s, i) ~= s.ticket then return end
  local cost = logSum(s, i) - logSum(s, i - 1)
  addToRow(s, i, -min(amount, cost))
  if amount >= cost then
    for j = i, s.final - 1 do
      s.ats[j], s.sums[j] = s.ats[j + 1], s.sums[j + 1]
    end
    s.final = s.final - 1
  end
  logAdd(s, 0)
end

local function logRebase(s, back)
  s.shift = s.shift + back
end

-- logReport is the state with only the rows that an answer depends on: where
-- the need fits, where more room comes, and the newest.
local function logReport(s)
  local report = pack(RECORD, s.id, s.used, 0, s.last, s.fresh)
  if s.used == 0 then return report end
  local over = s.used - s.n
  local more = logSearch(s, logSum, max(over, 0))
  local fit = max(more, min(logSearch(s, logSum, over + s.need - 1), s.final))
  for _, i in ipairs({ more, fit, s.final }) do
    report = report .. pack(ROW, logAt(s, i), logSum(s, i))
  end
  return report
end

kinds[4] = {
  advance = logAdvance, fits = logFits, add = logAdd, refund = logRefund, rebase = logRebase,
  load = logLoad, save = logSave, report = logReport,
}
