-- GCRA:
--
--   backlog = max(paidOff - at, 0)
--   a need fits when backlog + need * interval <= capacity * interval
--   a refund is at most what remains of the backlog that stood just after its charge
--
-- paidOff lies `early` nanoseconds before `fresh`. Spans of nanoseconds can pass
-- 2^53, so each is a pair of microseconds and nanoseconds. A ticket is `fresh`
-- just after a charge.

-- backlogAtMost compares the backlog, `ahead` microseconds less `early`
-- nanoseconds, with a span.
local function backlogAtMost(ahead, early, micros, nanos)
  local carry = early + nanos >= 1000 and 1 or 0
  return ahead - micros <= carry
end

-- The detail is the interval, and the longest backlog at which the need fits.
kinds[2] = function(_, _, capacity, _, ticket, detail)
  local intervalMicros, intervalNanos, allowedMicros, allowedNanos = unpackFrom('<I6I2I7I2', detail)
  local maxUsed = MAX_USE * capacity

  -- span is the time in which a cost is paid off.
  local function span(cost)
    local micros, nanos = mulDiv(cost, intervalNanos, 0, 1000)
    return cost * intervalMicros + micros, nanos
  end

  return function(_, early, _, fresh, at, cost)
    local ahead = fresh - at
    local fits = backlogAtMost(ahead, early, allowedMicros, allowedNanos)
    if cost < 0 then -- refund
      local micros, nanos = span(-cost)
      local stillOwed = math.max(ticket - at, 0)
      if micros >= stillOwed then micros, nanos = stillOwed, 0 end
      if backlogAtMost(ahead, early, micros, nanos) then return fits, 0, 0, at end
      fresh, early = fresh - micros, early + nanos
      if early >= 1000 then fresh, early = fresh - 1, early - 1000 end
    elseif cost > 0 then -- add
      if backlogAtMost(ahead, early, span(maxUsed - cost)) then
        local micros, nanos = span(cost)
        fresh, early = fresh + micros, early - nanos
      else -- stop at the most debt, unless a slower limit left more than that
        local micros, nanos = span(maxUsed)
        if backlogAtMost(ahead, early, micros, nanos) then fresh, early = at + micros, -nanos end
      end
      if early < 0 then fresh, early = fresh + 1, early + 1000 end
    end
    return fits, 0, early, fresh
  end
end
