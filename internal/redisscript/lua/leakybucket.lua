-- The leaky bucket has the state of GCRA, read as the next free turn.

local function leakyFits(s)
  return owesAtMost(s, s.toleranceMicros, s.toleranceNanos)
end

-- Only the last booked turn can be given back.
local function leakyRefund(s, amount)
  if s.ticket == s.fresh then gcraRefund(s, amount) end
end

kinds[6] = { prepare = gcraPrepare, fits = leakyFits, add = gcraAdd, refund = leakyRefund }
