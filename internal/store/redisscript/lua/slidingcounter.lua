-- The sliding counter has `used` in the window that holds `last`, and `part`
-- in the one before. Debt stays in `used`, and n of it moves on each window.

kinds[5] = function(n, period, _, need, ticket)
  local function roll(current)
    local previous = current < n and current or n
    return current - previous, previous
  end

  -- wait is the time from `at` until an amount fits.
  local function wait(current, previous, at, amount)
    local ending = at - at % period + period
    while current + amount > n do
      current, previous = roll(current)
      ending = ending + period
    end
    local room, left = n - amount - current, period
    if previous > room then left = mulDiv(room, period, period - 1, previous) end
    return ending - left > at and ending - left - at or 0
  end

  return function(used, part, last, fresh, at, cost, rebased)
    local most = MAX_USE * n
    if rebased then used, part = used + part, 0 end
    if used > most then used = most end
    if rebased then fresh = at + wait(used, part, at, n) end

    -- advance
    local ending = at - at % period + period
    for _ = last - last % period + period, at, period do
      if used + part == 0 then break end
      used, part = roll(used)
    end

    local fits = wait(used, part, at, need) == 0
    if cost == 0 then return fits, used, part, fresh end

    -- add, or refund to the window that was charged
    if cost > 0 or ticket == ending then
      used = math.max(math.min(used + cost, most), 0)
    elseif ticket + period == ending then
      part = math.max(part + cost, 0)
    end
    return fits, used, part, at + wait(used, part, at, n)
  end
end
