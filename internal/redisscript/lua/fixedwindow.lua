-- The fixed window counts `used` in the window that ends `part` after `last`.
-- Each new window pays off n of any debt.

local function windowAdvance(s, at)
  local used, ending = s.used, s.last + s.part
  if used > s.most then used = s.most end
  while ending <= at and used > 0 do
    used, ending = max(used - s.n, 0), windowEnd(s, ending)
  end
  s.used, s.part = used, ending - at
  if used == 0 then s.part, s.fresh = 0, at end
end

local function windowFits(s)
  return s.used + s.need <= s.n
end

local function windowAdd(s, cost)
  if s.part == 0 then s.part = windowEnd(s, s.last) - s.last end
  local used, ending = s.used + cost, s.last + s.part
  if used > s.most then used = s.most end
  for _ = s.n + 1, used, s.n do
    ending = windowEnd(s, ending)
  end
  s.used, s.fresh = used, used > 0 and ending or s.last
end

local function windowRefund(s, amount)
  if s.ticket == s.last + s.part then
    s.used = max(s.used - amount, 0)
    windowAdd(s, 0)
  end
end

local function windowRebase(s)
  s.part = 0
  windowAdd(s, 0)
end

kinds[3] = { advance = windowAdvance, fits = windowFits, add = windowAdd, refund = windowRefund, rebase = windowRebase }
