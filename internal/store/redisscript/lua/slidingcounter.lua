-- The sliding counter:
--
--   estimate = current + floor(previous * (windowEnd - at) / period)
--   a need fits when estimate + need <= n
--
-- Debt stays in `current`, and n of it moves on to `previous` with each window.

kinds[5] = function(n, period, _, need, ticket)
  local maxUsed = MAX_USE * n

  -- nextWindow is the two counts one window later.
  local function nextWindow(current)
    local moved = current < n and current or n
    return current - moved, moved
  end

  -- wait is the time from `at` until an amount fits.
  local function wait(current, previous, at, amount)
    local ending = at - at % period + period
    while current + amount > n do
      current, previous = nextWindow(current)
      ending = ending + period
    end
    local room = n - amount - current
    local overlap = period
    if previous > room then overlap = mulDiv(room, period, period - 1, previous) end
    local fitsAt = ending - overlap
    return fitsAt > at and fitsAt - at or 0
  end

  return function(current, previous, last, fresh, at, cost, setBack)
    if setBack then current, previous = current + previous, 0 end
    if current > maxUsed then current = maxUsed end
    if setBack then fresh = at + wait(current, previous, at, n) end

    -- Advance.
    local ending = last - last % period + period
    while ending <= at and current + previous > 0 do
      current, previous = nextWindow(current)
      ending = ending + period
    end
    ending = at - at % period + period

    local fits = wait(current, previous, at, need) == 0
    if cost == 0 then return fits, current, previous, fresh end

    -- Add, or refund to the window that was charged.
    if cost > 0 or ticket == ending then
      current = math.max(math.min(current + cost, maxUsed), 0)
    elseif ticket + period == ending then
      previous = math.max(previous + cost, 0)
    end
    return fits, current, previous, at + wait(current, previous, at, n)
  end
end
