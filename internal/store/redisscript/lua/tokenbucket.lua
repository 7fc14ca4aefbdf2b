-- The token bucket lacks `used` whole tokens and part/period of another.

kinds[1] = function(n, period, capacity, need)
  return function(used, part, last, fresh, at, cost)
    local most = MAX_USE * capacity

    -- advance
    if part >= period then part = period - 1 end
    if used >= most then used, part = most, 0 end
    local elapsed = at - last
    if elapsed * n > 2 * (used + 1) * period then -- rounded, so it only rules out a huge quotient
      used = -1
    elseif elapsed > 0 then
      local whole, rest = mulDiv(elapsed, n, 0, period)
      used, part = used - whole, part - rest
      if part < 0 then used, part = used - 1, part + period end
    end
    if used < 0 then used, part, fresh = 0, 0, at end

    -- wait
    local short = used + need - capacity
    local fits = short < 0 or short == 0 and part == 0
    if cost == 0 then return fits, used, part, fresh end

    -- add or refund
    used = used + cost
    if used < 0 then used, part = 0, 0 elseif used >= most then used, part = most, 0 end
    return fits, used, part, at + mulDiv(used, period, part + n - 1, n)
  end
end
