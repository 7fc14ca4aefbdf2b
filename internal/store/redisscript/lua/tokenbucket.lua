-- The token bucket:
--
--   debt(at) = max(debt(last) - (at - last) * n / period, 0)
--   a need fits when debt + need <= capacity
--   a refund is at most what remains of the debt that stood just after its charge
--
-- The debt is `tokens`, and fraction/period of one more. A ticket is the time at
-- which the debt after a charge was to be paid off.

kinds[1] = function(n, period, capacity, need, ticket)
  local maxUsed = MAX_USE * capacity

  return function(tokens, fraction, last, fresh, at, cost)
    -- The state may have been written under a longer period or a larger burst.
    if fraction >= period then fraction = period - 1 end
    if tokens >= maxUsed then tokens, fraction = maxUsed, 0 end

    -- Advance. The first product is rounded, so it only rules out a quotient
    -- that is too large for mulDiv.
    local elapsed = at - last
    if elapsed * n > 2 * (tokens + 1) * period then
      tokens = -1
    elseif elapsed > 0 then
      local paidTokens, paidFraction = mulDiv(elapsed, n, 0, period)
      tokens = tokens - paidTokens
      fraction = fraction - paidFraction
      if fraction < 0 then tokens, fraction = tokens - 1, fraction + period end
    end
    if tokens < 0 then tokens, fraction, fresh = 0, 0, at end

    local excess = tokens + need - capacity
    local fits = excess < 0 or (excess == 0 and fraction == 0)
    if cost == 0 then return fits, tokens, fraction, fresh end

    -- Refund no more than flows in by the ticket's time. As above, the first
    -- product only rules out a quotient that is too large.
    if cost < 0 and (ticket - at) * n <= 2 * -cost * period then
      local owedTokens, owedFraction = mulDiv(math.max(ticket - at, 0), n, 0, period)
      if owedTokens < -cost then
        cost = -owedTokens
        fraction = fraction - owedFraction
        if fraction < 0 then tokens, fraction = tokens - 1, fraction + period end
      end
    end

    -- Add, or refund.
    tokens = tokens + cost
    if tokens < 0 then tokens, fraction = 0, 0 end
    if tokens >= maxUsed then tokens, fraction = maxUsed, 0 end
    local refillTime = mulDiv(tokens, period, fraction + n - 1, n)
    return fits, tokens, fraction, at + refillTime
  end
end
