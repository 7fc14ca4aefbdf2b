-- The leaky bucket has the state of GCRA, read as the next free turn. What may
-- be owed is how long the caller would queue.

kinds[6] = function(n, period, capacity, need, ticket, detail)
  local gcra = kinds[2](n, period, capacity, need, ticket, detail)
  return function(used, part, last, fresh, at, cost)
    -- Only the last booked turn can be given back.
    if cost < 0 and ticket ~= fresh then cost = 0 end
    return gcra(used, part, last, fresh, at, cost)
  end
end
