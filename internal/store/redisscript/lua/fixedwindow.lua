-- The fixed window:
--
--   at the end of each window, count = max(count - n, 0)
--   a need fits when count + need <= n
--
-- The open window ends `left` after `last`. While none is open, `left` is 0.

kinds[3] = function(n, period, _, need, ticket, ends)
  local maxUsed = MAX_USE * n

  -- paidOff is when a count is paid off, if the present window has this ending.
  local function paidOff(count, ending)
    while count > n do
      count = count - n
      ending = windowEnd(ending, period, ends)
    end
    return ending
  end

  return function(count, left, last, fresh, at, cost, setBack)
    local ending = last + left
    if count > maxUsed then count = maxUsed end
    if setBack then
      ending = windowEnd(at, period, ends)
      fresh = paidOff(count, ending)
    end

    -- Advance.
    while ending <= at and count > 0 do
      count = count > n and count - n or 0
      ending = windowEnd(ending, period, ends)
    end
    if count == 0 then ending, fresh = at, at end

    local fits = count + need <= n
    local lateRefund = cost < 0 and ticket ~= ending
    if cost == 0 or lateRefund then return fits, count, ending - at, fresh end

    -- Add, or refund.
    if ending == at then ending = windowEnd(at, period, ends) end
    count = count + cost
    if count <= 0 then return fits, 0, 0, at end
    if count > maxUsed then count = maxUsed end
    fresh = ending
    if count > n then fresh = paidOff(count, ending) end
    return fits, count, ending - at, fresh
  end
end
