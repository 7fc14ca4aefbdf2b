-- The sliding counter has `used` in the window that holds `last`, and `part`
-- in the one before. Debt stays in `used`, and n of it moves on each window.

local function counterRoll(s, current)
  local previous = min(current, s.n)
  return current - previous, previous
end

local function counterAdvance(s, at)
  if s.used > s.most then s.used = s.most end
  local ending = windowEnd(s, s.last)
  while ending <= at and s.used + s.part > 0 do
    s.used, s.part = counterRoll(s, s.used)
    ending = ending + s.period
  end
end

local function counterWait(s, need)
  local current, previous, ending, period = s.used, s.part, windowEnd(s, s.last), s.period
  while current + need > s.n do
    current, previous = counterRoll(s, current)
    ending = ending + period
  end
  local room, left = s.n - need - current, period
  if previous > room then left = mulDiv(room, period, period - 1, previous) end
  return max(ending - left - s.last, 0)
end

local function counterFits(s)
  return counterWait(s, s.need) == 0
end

local function counterAdd(s, cost)
  s.used = min(s.used + cost, s.most)
  s.fresh = s.last + counterWait(s, s.n)
end

local function counterRefund(s, amount)
  local ending = windowEnd(s, s.last)
  if ending == s.ticket then
    s.used = max(s.used - amount, 0)
  elseif ending == s.ticket + s.period then
    s.part = max(s.part - amount, 0)
  end
  counterAdd(s, 0)
end

local function counterRebase(s)
  s.used, s.part = s.used + s.part, 0
  counterAdd(s, 0)
end

kinds[5] = { advance = counterAdvance, fits = counterFits, add = counterAdd, refund = counterRefund, rebase = counterRebase }
