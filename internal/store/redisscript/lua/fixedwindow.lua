-- The fixed window counts `used` in the window that ends `part` after `last`.
-- Each new window pays off n of any debt.

kinds[3] = function(n, period, _, need, ticket, ends)
  -- paidOff is when `used` is paid off, if the present window has this ending.
  local function paidOff(used, ending)
    for _ = n + 1, used, n do
      ending = windowEnd(ending, period, ends)
    end
    return ending
  end

  return function(used, part, last, fresh, at, cost, rebased)
    local most, ending = MAX_USE * n, last + part
    if used > most then used = most end
    if rebased then
      ending = windowEnd(at, period, ends)
      fresh = paidOff(used, ending)
    end

    -- advance
    while ending <= at and used > 0 do
      used, ending = used > n and used - n or 0, windowEnd(ending, period, ends)
    end
    if used == 0 then ending, fresh = at, at end

    -- wait
    local fits = used + need <= n
    if cost == 0 or cost < 0 and ticket ~= ending then return fits, used, ending - at, fresh end

    -- add or refund
    if ending == at then ending = windowEnd(at, period, ends) end
    used = used + cost
    if used <= 0 then return fits, 0, 0, at end
    if used > most then used = most end
    return fits, used, ending - at, used > n and paidOff(used, ending) or ending
  end
end
