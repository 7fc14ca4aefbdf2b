-- The files of this directory are joined into one script: this one, those of
-- the algorithms that a batch uses, and decide.lua. Each is the twin of the Go
-- file of the same name, in internal/algorithm or internal/store.
--
-- An entry s holds a limit (n, period, capacity), a charge (cost, need, group,
-- ticket) and a state (used, part, last, fresh). Times are Unix microseconds.
-- Numbers are doubles, so every one is kept whole and below 2^53.

local call, pack, unpackFrom, format = redis.call, struct.pack, struct.unpack, string.format
local min, max = math.min, math.max

local TAKE, PEEK, ADJUST, RESET = 0, 1, 2, 3
local MAX_USE, SKEW, EXACT = 11, 2000000, 2 ^ 53

-- A record is a stored state: id, used, part, last, fresh.
local RECORD, RECORD_SIZE = '<I6I6I6I7I7', 32

-- kinds maps the number of an algorithm to its verbs.
local kinds = {}

-- Tests give the time to decide at. Keys and leases still end by the real
-- clock, and keys get an hour more, since a test's clock may stand still.
local time = call('TIME')
local real = time[1] * 1000000 + time[2]
local now, valueKeys, firstCall = unpackFrom('<I7I4', ARGV[1])
local lag = real - now + 3600000000
if now == 0 then now, lag = real, 0 end

-- expiry is the whole second after t, in milliseconds. It is text because
-- Redis is slow to format a number, and some versions use an exponent.
local expiries = {}
local function expiry(t)
  t = t + lag
  t = t - t % 1000000
  local text = expiries[t]
  if not text then
    text = format('%d', t / 1000 + 1000)
    expiries[t] = text
  end
  return text
end

-- mulDiv divides a*b+c by d exactly, for d < 2^45 and a quotient below 2^53.
local function mulDiv(a, b, c, d)
  local whole = a * b + c
  if whole < 2 ^ 52 then
    local remainder = whole % d
    return (whole - remainder) / d, remainder
  end
  -- Long multiplication, six bits of a at a time, keeps every sum below 2^52.
  local low = b % d
  local quotient, remainder = 0, 0
  for shift = 48, 0, -6 do
    local digit = math.floor(a / 2 ^ shift) % 64
    whole = remainder * 64 + digit * low + (shift == 0 and c or 0)
    remainder = whole % d
    quotient = quotient * 64 + digit * ((b - low) / d) + (whole - remainder) / d
  end
  return quotient, remainder
end

-- advance brings s to now. A state from before the clock was set back is moved
-- into the past, and has to be stored even on a refusal.
local function advance(s)
  local kind, at = s.kind, s.last
  if at - now > SKEW then
    local back = at - now
    s.last, s.fresh, s.changed, at = now, s.fresh - back, true, now
    if kind.rebase then kind.rebase(s, back) end
  elseif at < now then
    at = now
  end
  if at >= s.fresh then
    s.used, s.part, s.fresh = 0, 0, at
  elseif kind.advance then
    kind.advance(s, at)
  end
  s.last = at
end
