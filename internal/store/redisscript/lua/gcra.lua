-- GCRA keeps the instant at which all admitted cost is paid off: `part`
-- nanoseconds before `fresh`. Spans of nanoseconds can pass 2^53, so each is a
-- pair of microseconds and nanoseconds.

-- owesAtMost compares what is owed, `ahead` microseconds less `part`, with a span.
local function owesAtMost(ahead, part, micros, nanos)
  return ahead - micros <= (part + nanos >= 1000 and 1 or 0)
end

-- The detail is the interval, and the most that may be owed for the need to fit.
kinds[2] = function(_, _, capacity, _, _, detail)
  local intervalMicros, intervalNanos, roomMicros, roomNanos = unpackFrom('<I6I2I7I2', detail)

  -- span is the time in which a cost is paid off.
  local function span(cost)
    local micros, nanos = mulDiv(cost, intervalNanos, 0, 1000)
    return cost * intervalMicros + micros, nanos
  end

  return function(_, part, _, fresh, at, cost)
    local ahead = fresh - at
    local fits = owesAtMost(ahead, part, roomMicros, roomNanos)
    if cost < 0 then -- refund
      local micros, nanos = span(-cost)
      if owesAtMost(ahead, part, micros, nanos) then return fits, 0, 0, at end
      fresh, part = fresh - micros, part + nanos
      if part >= 1000 then fresh, part = fresh - 1, part - 1000 end
    elseif cost > 0 then -- add, up to the most debt
      local micros, nanos
      if owesAtMost(ahead, part, span(MAX_USE * capacity - cost)) then
        micros, nanos = span(cost)
        fresh, part = fresh + micros, part - nanos
      else
        micros, nanos = span(MAX_USE * capacity)
        if owesAtMost(ahead, part, micros, nanos) then fresh, part = at + micros, -nanos end
      end
      if part < 0 then fresh, part = fresh + 1, part + 1000 end
    end
    return fits, 0, part, fresh
  end
end
