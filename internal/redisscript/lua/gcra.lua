-- GCRA keeps the instant at which all admitted cost is paid off: `part`
-- nanoseconds before `fresh`. Spans of nanoseconds can pass 2^53, so each is a
-- pair of microseconds and nanoseconds.

local function gcraPrepare(s, detail)
  s.micros, s.nanos, s.toleranceMicros, s.toleranceNanos = unpackFrom('<I6I2I7I2', detail)
end

-- span is the time in which a cost is paid off.
local function span(s, cost)
  local micros, nanos = mulDiv(cost, s.nanos, 0, 1000)
  return cost * s.micros + micros, nanos
end

local function owesAtMost(s, micros, nanos)
  return s.fresh - s.last - micros <= (s.part + nanos >= 1000 and 1 or 0)
end

local function gcraFits(s)
  return owesAtMost(s, span(s, s.capacity - s.need))
end

local function gcraAdd(s, cost)
  local micros, nanos = span(s, cost)
  if owesAtMost(s, span(s, s.most - cost)) then
    s.fresh, s.part = s.fresh + micros, s.part - nanos
  else
    micros, nanos = span(s, s.most)
    if not owesAtMost(s, micros, nanos) then return end
    s.fresh, s.part = s.last + micros, -nanos
  end
  if s.part < 0 then s.fresh, s.part = s.fresh + 1, s.part + 1000 end
end

local function gcraRefund(s, amount)
  local micros, nanos = span(s, amount)
  if owesAtMost(s, micros, nanos) then
    s.fresh, s.part = s.last, 0
    return
  end
  s.fresh, s.part = s.fresh - micros, s.part + nanos
  if s.part >= 1000 then s.fresh, s.part = s.fresh - 1, s.part - 1000 end
end

kinds[2] = { prepare = gcraPrepare, fits = gcraFits, add = gcraAdd, refund = gcraRefund }
