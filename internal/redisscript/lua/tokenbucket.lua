-- The token bucket lacks `used` whole tokens and part/period of another.

local function bucketAdvance(s, at)
  local used, part, n, period = s.used, s.part, s.n, s.period
  if part >= period then part = period - 1 end
  if used >= s.most then used, part = s.most, 0 end
  local elapsed = at - s.last
  -- These products may be rounded, so they only rule out a huge quotient.
  if elapsed * n > 2 * (used + 1) * period then
    used = -1
  else
    local whole, rest = mulDiv(elapsed, n, 0, period)
    used, part = used - whole, part - rest
    if part < 0 then used, part = used - 1, part + period end
  end
  if used < 0 then used, part, s.fresh = 0, 0, at end
  s.used, s.part = used, part
end

local function bucketFits(s)
  local short = s.used + s.need - s.capacity
  return short < 0 or short == 0 and s.part == 0
end

local function bucketAdd(s, cost)
  local used, n = s.used + cost, s.n
  if used >= s.most then used, s.part = s.most, 0 end
  s.used, s.fresh = used, s.last + mulDiv(used, s.period, s.part + n - 1, n)
end

local function bucketRefund(s, amount)
  s.used = s.used - amount
  if s.used < 0 then s.used, s.part = 0, 0 end
  bucketAdd(s, 0)
end

kinds[1] = { advance = bucketAdvance, fits = bucketFits, add = bucketAdd, refund = bucketRefund }
