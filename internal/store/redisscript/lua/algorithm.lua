-- The files of this directory are joined into one script: this one, those that
-- a batch's algorithms need, and then batch, shortcut, value and decide. Each
-- algorithm is the twin of the Go file of the same name in internal/algorithm.
--
-- Times are Unix microseconds. Numbers are doubles, so every one is kept whole
-- and below 2^53. Tables and calls are dear in Redis's Lua, so an algorithm of
-- fixed size is one function of plain numbers, made for one limit and charge:
--
--   kinds[number](n, period, capacity, need, ticket, detail) -> step
--   step(used, part, last, fresh, at, cost, rebased) -> fits, used, part, fresh
--
-- A step advances the state from `last` to `at`, sees whether the need fits,
-- and adds the cost, or refunds it if it is negative. It changes nothing itself.

local call, pack, unpackFrom = redis.call, struct.pack, struct.unpack

local TAKE, PEEK, ADJUST, RESET = 0, 1, 2, 3
local MAX_USE, SKEW, EXACT = 11, 2000000, 2 ^ 53

-- A record is a stored state: id, used, part, last, fresh.
local RECORD, RECORD_SIZE = '<I6I6I6I7I7', 32

local kinds = {}

-- ownKeys is set by ownkeys.lua, for a batch that has logs or leases.
local ownKeys

-- A script that declares no keys gets them as its first arguments. It may then
-- use keys of any slot that its node of a Cluster serves.
local crossSlot = #KEYS == 0
local keys = crossSlot and ARGV or KEYS
local header = ARGV[#ARGV]

-- Tests give the time to decide at. Keys and leases still end by the real
-- clock, and keys get an hour more, since a test's clock may stand still.
local time = call('TIME')
local real = time[1] * 1000000 + time[2]
local now, valueCount, firstStep = unpackFrom('<I7I2', header)
local lag = real - now + 3600000000
if now == 0 then now, lag = real, 0 end

-- A key expires at the first multiple of GRAIN after its state is fresh. Most
-- writes therefore leave the expiry as it is, which halves their cost.
local GRAIN = 30000000

-- expiry is text because some versions of Redis give a number an exponent.
local expiryOf, expiryText
local function expiry(fresh)
  local ending = fresh - fresh % GRAIN + GRAIN
  if ending ~= expiryOf then expiryOf, expiryText = ending, string.format('%d', (ending + lag) / 1000) end
  return expiryText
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
