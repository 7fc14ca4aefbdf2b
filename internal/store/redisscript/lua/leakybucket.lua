-- The leaky bucket, as a queue:
--
--   a request fits when nextTurn - at <= how long the caller would queue
--
-- It has the state of GCRA: nextTurn is paidOff.

kinds[6] = function(n, period, capacity, need, ticket, detail)
  local gcra = kinds[2](n, period, capacity, need, ticket, detail)
  return function(unused, early, last, fresh, at, cost)
    -- Only the last booked turn can be given back.
    if cost < 0 and ticket ~= fresh then cost = 0 end
    return gcra(unused, early, last, fresh, at, cost)
  end
end
