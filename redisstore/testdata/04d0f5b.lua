-- The files of this directory are joined into one script: this one, those that
-- a batch needs, and decide.lua. Each algorithm is the twin of the Go file of
-- the same name in internal/algorithm.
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

-- Tests give the time to decide at. Keys and leases still end by the real
-- clock, and keys get an hour more, since a test's clock may stand still.
local time = call('TIME')
local real = time[1] * 1000000 + time[2]
local now, valueKeys, firstCall = unpackFrom('<I7I4', ARGV[1])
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
-- GCRA keeps the instant at which all admitted cost is paid off: `part`
-- nanoseconds before `fresh`. Spans of nanoseconds can pass 2^53, so each is a
-- pair of microseconds and nanoseconds.

-- owesAtMost compares what is owed, `ahead` microseconds less `part`, with a span.
local function owesAtMost(ahead, part, micros, nanos)
  return ahead - micros <= (part + nanos >= 1000 and 1 or 0)
end

-- The detail is the interval, and the most that may be owed for the need to fit.
kinds[2] = function(_, _, capacity, _, _, detail)
  local intervalMicros, intervalNanos, roomMicros, roomNanos = unpackFrom('<I6I2I7I2', detail)

  -- span is the time in which a cost is paid off.
  local function span(cost)
    local micros, nanos = mulDiv(cost, intervalNanos, 0, 1000)
    return cost * intervalMicros + micros, nanos
  end

  return function(_, part, _, fresh, at, cost)
    local ahead = fresh - at
    local fits = owesAtMost(ahead, part, roomMicros, roomNanos)
    if cost < 0 then -- refund
      local micros, nanos = span(-cost)
      if owesAtMost(ahead, part, micros, nanos) then return fits, 0, 0, at end
      fresh, part = fresh - micros, part + nanos
      if part >= 1000 then fresh, part = fresh - 1, part - 1000 end
    elseif cost > 0 then -- add, up to the most debt
      local micros, nanos
      if owesAtMost(ahead, part, span(MAX_USE * capacity - cost)) then
        micros, nanos = span(cost)
        fresh, part = fresh + micros, part - nanos
      else
        micros, nanos = span(MAX_USE * capacity)
        if owesAtMost(ahead, part, micros, nanos) then fresh, part = at + micros, -nanos end
      end
      if part < 0 then fresh, part = fresh + 1, part + 1000 end
    end
    return fits, 0, part, fresh
  end
end
-- windowEnd is the end of the window that holds t. Lua knows no time zones, so
-- a calendar window comes with a list of the ends around the present.
local function windowEnd(t, period, ends)
  for offset = 1, #ends, 7 do
    local ending = unpackFrom('<I7', ends, offset)
    if ending > t then return ending end
  end
  return t - t % period + period
end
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
-- Logs and leases vary in size, so each has a key of its own. Such an entry s is
-- a table of the limit, the charge and the state, and its kind is a table of
-- verbs: load, fits, add, refund, report and save.

local min, max, format = math.min, math.max, string.format

ownKeys = {}

function ownKeys.entry(kind, id, group, n, period, cost, need, ticket, detail)
  local s = {
    kind = kind, id = id, group = group, n = n, period = period, most = MAX_USE * n,
    cost = cost, need = need, ticket = ticket,
  }
  if kind.prepare then kind.prepare(s, detail) end
  return s
end

-- advance brings s to now, by the same rules as update in value.lua.
local function advance(s)
  local back = s.last - now
  if back > SKEW then
    s.last, s.fresh, s.changed = now, s.fresh - back, true
    s.kind.rebase(s, back)
  end
  local at = max(now, s.last)
  if at >= s.fresh then
    s.used, s.part, s.fresh = 0, 0, at
  elseif s.kind.advance then
    s.kind.advance(s, at)
  end
  s.last = at
end

-- check reads the key and writes nothing. It returns a report, and whether the
-- need fits. A key that cannot be read raises an error.
function ownKeys.check(s, key, op)
  s.key, s.used, s.part, s.last, s.fresh, s.changed = key, 0, 0, 0, 0, op == RESET
  s.kind.load(s, op)
  advance(s)
  return s.kind.report(s), op ~= TAKE or s.need == 0 or s.kind.fits(s)
end

-- commit charges or refunds, unless the entry is held back, and writes the key.
function ownKeys.commit(s, held)
  if s.cost ~= 0 and not held then
    local verb = s.cost > 0 and s.kind.add or s.kind.refund
    verb(s, math.abs(s.cost))
    s.changed = true
  end
  if s.changed then s.kind.save(s) end
end
-- A sliding log has a string of its own: a record, the numbers of its first
-- and last live rows, a clock shift, and then the rows. A row is a time plus
-- the shift, and a running sum modulo 2^48. Rows are read when they are needed
-- and written in place, so a call costs little however long the log is.

local HEAD, HEAD_SIZE, ROW, ROW_SIZE, SUMS = RECORD .. 'I4I4I7', RECORD_SIZE + 15, '<I7I6', 13, 2 ^ 48

local HEAD_END = format('%d', HEAD_SIZE - 1)

local function rowOffset(i)
  return HEAD_SIZE + (i - 1) * ROW_SIZE
end

local function readRows(s, from, to)
  if from > to then return '' end
  return call('GETRANGE', s.key, format('%d', rowOffset(from)), format('%d', rowOffset(to + 1) - 1))
end

-- fetch reads the rows of a range that are not known yet.
local function fetch(s, from, to)
  local rows = readRows(s, from, min(to, s.stored))
  for i = from, min(to, s.stored) do
    if not s.ats[i] then s.ats[i], s.sums[i] = unpackFrom(ROW, rows, (i - from) * ROW_SIZE + 1) end
  end
end

local function logAt(s, i)
  if not s.ats[i] then fetch(s, i, i) end
  return s.ats[i] - s.shift
end

-- logSum is the cost of the live rows up to row i.
local function logSum(s, i)
  if i < s.first then return 0 end
  if not s.ats[i] then fetch(s, i, i) end
  return (s.sums[i] - s.part) % SUMS
end

-- touch readies the rows from i on to be changed.
local function touch(s, i)
  if i < s.dirty then
    fetch(s, i, s.final)
    s.dirty = i
  end
end

local function logClear(s)
  s.first, s.final, s.shift, s.stored, s.dirty, s.ats, s.sums = 1, 0, 0, 0, 1, {}, {}
end

local function logLoad(s, op)
  logClear(s)
  local head = op == RESET and '' or call('GETRANGE', s.key, '0', HEAD_END)
  if head == '' then return end
  local id
  id, s.used, s.part, s.last, s.fresh, s.first, s.final, s.shift = unpackFrom(HEAD, head)
  s.stored, s.dirty, s.expires = s.final, s.final + 1, s.fresh - s.fresh % GRAIN + GRAIN
  if id ~= s.id or s.fresh >= EXACT or logSum(s, s.final) ~= s.used then error('it is not a log', 0) end
end

local function logSave(s)
  if s.used == 0 then return call('DEL', s.key) end
  local rows, dirty, gone = {}, max(s.dirty, s.first), s.first - 1
  for i = dirty, s.final do
    rows[#rows + 1] = pack(ROW, s.ats[i], s.sums[i])
  end
  rows = table.concat(rows)
  if gone * 2 >= s.stored then -- half of it is dead: write it anew
    local head = pack(HEAD, s.id, s.used, s.part, s.last, s.fresh, 1, s.final - gone, s.shift)
    return call('SET', s.key, head .. readRows(s, s.first, dirty - 1) .. rows, 'PXAT', expiry(s.fresh))
  end
  call('SETRANGE', s.key, '0', pack(HEAD, s.id, s.used, s.part, s.last, s.fresh, s.first, s.final, s.shift))
  call('SETRANGE', s.key, format('%d', rowOffset(dirty)), rows)
  if s.fresh >= s.expires then call('PEXPIREAT', s.key, expiry(s.fresh)) end
end
-- The sliding log has one row for each instant at which it admitted cost,
-- oldest first. `part` is the running sum before the first row and `used` the
-- cost of them all. Debt is dated into the future, n to a period.

local MAX_LOG = 2 ^ 20

-- logSearch is the first row whose column exceeds the bound. That is usually
-- among the oldest, so the steps start small there.
local function logSearch(s, column, bound)
  local low, high, step = s.first, s.final + 1, 0
  while low < high do
    local i = min(low + step, math.floor((low + high) / 2))
    if column(s, i) > bound then high = i else low, step = i + 1, step * 2 + 1 end
  end
  return low
end

local function logAfter(s, t)
  if s.final < s.first or logAt(s, s.final) <= t then return s.final + 1 end
  return logSearch(s, logAt, t)
end

local function logAdvance(s, at)
  local first = logAfter(s, at - s.period)
  local gone = logSum(s, first - 1)
  s.used, s.part, s.first = s.used - gone, (s.part + gone) % SUMS, first
end

-- live drops the rows of a state that advance has found fresh.
local function live(s)
  if s.used == 0 and s.final > 0 then logClear(s) end
end

local function logFits(s)
  return s.used + s.need <= s.n
end

-- logShift changes the cost of row i by delta.
local function logShift(s, i, delta)
  touch(s, i)
  s.used = s.used + delta
  for j = i, s.final do
    s.sums[j] = (s.sums[j] + delta) % SUMS
  end
end

local function logInsert(s, at, cost)
  local i = logAfter(s, at)
  if i > s.first and logAt(s, i - 1) == at then
    i = i - 1
  elseif s.final - s.first + 1 >= MAX_LOG then
    i = min(i, s.final)
    touch(s, i)
    s.ats[i] = max(s.ats[i], at + s.shift)
  else
    touch(s, i)
    for j = s.final, i, -1 do
      s.ats[j + 1], s.sums[j + 1] = s.ats[j], s.sums[j]
    end
    s.ats[i], s.sums[i], s.final = at + s.shift, s.part + logSum(s, i - 1), s.final + 1
  end
  logShift(s, i, cost)
end

local function logAdd(s, cost)
  live(s)
  cost = min(cost, s.most - s.used)
  while cost > 0 do
    local chunk = min(cost, s.n - s.used % s.n)
    logInsert(s, s.last + math.floor(s.used / s.n) * s.period, chunk)
    cost = cost - chunk
  end
  s.fresh = s.used > 0 and logAt(s, s.final) + s.period or s.last
end

local function logRefund(s, amount)
  live(s)
  local i = logAfter(s, s.ticket) - 1
  if i < s.first or logAt(s, i) ~= s.ticket then return end
  local cost = logSum(s, i) - logSum(s, i - 1)
  logShift(s, i, -min(amount, cost))
  if amount >= cost then
    for j = i, s.final - 1 do
      s.ats[j], s.sums[j] = s.ats[j + 1], s.sums[j + 1]
    end
    s.final = s.final - 1
  end
  logAdd(s, 0)
end

local function logRebase(s, back)
  s.shift = s.shift + back
end

-- logReport is the state with only the rows that an answer depends on: where
-- the need fits, where more room comes, and the newest.
local function logReport(s)
  local report = pack(RECORD, s.id, s.used, 0, s.last, s.fresh)
  if s.used == 0 then return report end
  local over = s.used - s.n
  local more = logSearch(s, logSum, max(over, 0))
  local fit = max(more, min(logSearch(s, logSum, over + s.need - 1), s.final))
  for _, i in ipairs({ more, fit, s.final }) do
    report = report .. pack(ROW, logAt(s, i), logSum(s, i))
  end
  return report
end

kinds[4] = {
  advance = logAdvance, fits = logFits, add = logAdd, refund = logRefund, rebase = logRebase,
  load = logLoad, save = logSave, report = logReport,
}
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
-- A concurrency limit has a sorted set of its own. A lease is two members: its
-- id, scored with the time at which it ends, and its id with a '#', scored
-- with minus its slots. The member 'used' has minus the slots of them all.

local function slotPrepare(s, detail)
  s.lease, s.term = pack('<I7', s.ticket), unpackFrom('<I7', detail)
end

local function slotLoad(s, op)
  s.held, s.ended, s.last, s.fresh = 0, {}, now, EXACT - 1
  if op == RESET then return end
  local scores = call('ZMSCORE', s.key, 'used', s.lease .. '#')
  s.used, s.held = -(scores[1] or 0), -(scores[2] or 0)
  s.ended = call('ZRANGEBYSCORE', s.key, '1', format('%d', real))
  for _, lease in ipairs(s.ended) do
    s.used, s.changed = s.used + call('ZMSCORE', s.key, lease .. '#')[1], true
    if lease == s.lease then s.held = 0 end
  end
  if s.used < 0 or s.used >= 2 ^ 48 then error('it is not a set of leases', 0) end
  -- Adjusting by nothing renews a lease, unless it has ended.
  if op == ADJUST and s.held > 0 then s.changed = true end
end

local function slotFits(s)
  return s.used + s.need <= s.n
end

local function slotAdd(s, slots)
  s.used, s.held = s.used + slots, s.held + slots
end

local function slotRefund(s, slots)
  slotAdd(s, -min(slots, s.held))
end

local function slotSave(s)
  if s.used == 0 then return call('DEL', s.key) end
  -- A full server checks only the first write, so the one that grows goes first.
  if s.held > 0 then
    call('ZADD', s.key, -s.used, 'used', real + s.term, s.lease, -s.held, s.lease .. '#')
  else
    call('ZREM', s.key, s.lease, s.lease .. '#')
    call('ZADD', s.key, -s.used, 'used')
  end
  for _, lease in ipairs(s.ended) do
    if lease ~= s.lease then call('ZREM', s.key, lease, lease .. '#') end
  end
  local latest = call('ZRANGE', s.key, '-1', '-1', 'WITHSCORES')[2]
  call('PEXPIREAT', s.key, expiry(latest - lag))
end

local function slotReport(s)
  return pack(RECORD, s.id, s.used, 0, now, now)
end

kinds[7] = {
  prepare = slotPrepare, fits = slotFits, add = slotAdd, refund = slotRefund,
  load = slotLoad, save = slotSave, report = slotReport,
}
-- A value holds the records of one client's fixed-size limits under one rule.
-- A slot is the entries of a call that live in one value. Each is an array, which
-- is cheaper than named fields: id, group, cost, step, whether it has a need.

-- What the entries of the call in hand have come to: the set of groups that do
-- not fit, if there are any, and whether the clock was found set back.
local refused, setBack

-- find is the offset of the record with an id, or nil.
local function find(value, id)
  for offset = 1, #value, RECORD_SIZE do
    if unpackFrom('<I6', value, offset) == id then return offset end
  end
end

-- update works out a value after a call, with no charge for the groups in `held`.
-- It returns the records, when they are all fresh, and when the old ones were.
-- For a value that is not a list of records it returns nothing.
local function update(slot, value, held, reset)
  local size, records, latest, before, found = #value, '', 0, 0, 0
  if size % RECORD_SIZE ~= 0 then return end
  for i = 1, #slot do
    local entry = slot[i]
    local id, cost = entry[1], entry[3]
    local offset, stored, used, part, last, fresh = (i - 1) * RECORD_SIZE + 1
    if offset < size then stored, used, part, last, fresh = unpackFrom(RECORD, value, offset) end
    if stored ~= id then -- another plan wrote last, or nobody
      offset, used, part, last, fresh = size > 0 and find(value, id), 0, 0, 0, 0
      if offset then stored, used, part, last, fresh = unpackFrom(RECORD, value, offset) end
    end
    if offset then
      if last > fresh or fresh >= EXACT then return end
      found = found + RECORD_SIZE
      if fresh > before then before = fresh end
    end
    if reset then last, fresh = 0, 0 end
    if held and (held[0] or held[entry[2]]) then cost = 0 end

    -- A time a little older than the latest counts as it. A state from before
    -- the clock was set back is moved into the past, as if no time had gone by.
    local at, rebased = now, last > now + SKEW
    if rebased then
      last, fresh, setBack = now, fresh - (last - now), true
    elseif last > now then
      at = last
    end
    if at >= fresh then used, part, last = 0, 0, at end
    local fits, newUsed, newPart, newFresh = entry[4](used, part, last, at < fresh and fresh or at, at, cost, rebased)
    if not fits and entry[5] then
      refused = refused or {}
      refused[entry[2]] = true
    end

    if cost ~= 0 or rebased then used, part, last, fresh = newUsed, newPart, at, newFresh end
    if fresh > now then
      local record = pack(RECORD, id, used, part, last, fresh)
      records = latest == 0 and record or records .. record
      if fresh > latest then latest = fresh end
    end
  end
  if found == size then return records, latest, before end

  -- Records of other limits stay until they are fresh: another plan, or another
  -- release, may be using them.
  for offset = 1, size, RECORD_SIZE do
    local id, _, _, last, fresh = unpackFrom(RECORD, value, offset)
    if last > fresh or fresh >= EXACT then return end
    local keep = fresh > now
    for i = 1, #slot do
      keep = keep and slot[i][1] ~= id
    end
    if keep then
      records = records .. value:sub(offset, offset + RECORD_SIZE - 1)
      latest, before = math.max(latest, fresh), math.max(before, fresh)
    end
  end
  return records, latest, before
end

-- readValues gives false for a key that is absent. MGET says the same of a key
-- of another type, which is given a value that update will turn down.
local function readValues()
  if valueKeys == 0 then return {} end
  local values, absent = call('MGET', unpack(KEYS, 1, valueKeys)), nil
  for k = 1, valueKeys do
    if not values[k] then
      absent = absent or {}
      absent[#absent + 1] = KEYS[k]
    end
  end
  if absent and call('EXISTS', unpack(absent)) > 0 then
    for k = 1, valueKeys do
      if not values[k] and call('EXISTS', KEYS[k]) > 0 then values[k] = '?' end
    end
  end
  return values
end
-- The script decides a batch of calls, in order. A call reads all of its keys
-- before it writes any.
--
-- KEYS: the values of all calls, then their logs and sets of leases.
-- ARGV[1]: a test's time, the number of values, and the plan of each call.
-- ARGV[2...]: the plans. A plan is an operation and its entries; calls that
-- differ only in their keys share one.
--
-- The reply has an element for each key, and then the time. For a value it is
-- the value as the call found it, from which the caller works out the same
-- decision and all that follows from it. For a log or leases it is a report.
-- An array in either place says why the key could not be read.

local ENTRY = '<BI6I2I2I6I6I6i7I6I7Bc0'

-- A plan is an array of slots. Entries with keys of their own are in `others`.
local function readPlan(text)
  local plan, offset = { nil, op = 0 }, 1
  while offset <= #text do
    local op, id, place, group, n, period, capacity, cost, need, ticket, detail, after = unpackFrom(ENTRY, text, offset)
    local kind = kinds[id % 256]
    plan.op, offset = op, after
    if type(kind) == 'table' then
      plan.others = plan.others or {}
      plan.others[place] = ownKeys.entry(kind, id, group, n, period, cost, need, ticket, detail)
    else
      local entry = { id, group, cost, kind(n, period, capacity, need, ticket, detail), need > 0 }
      if plan[place] then plan[place][#plan[place] + 1] = entry else plan[place] = { entry } end
    end
  end
  return plan
end

-- written has the values that earlier calls of the batch have changed.
local reply, written = readValues(), valueKeys > 1 and {}

-- settle works out the values of a call from slot i on, and writes them if all
-- could be read and nothing more was refused. It returns whether it wrote.
local function settle(plan, i, first, held)
  local k = first + i
  local key = KEYS[k]
  local value = written and written[key]
  if value then reply[k] = value else value = reply[k] or '' end
  local records, latest, before = update(plan[i], value, held, plan.op == RESET)
  if not records and plan.op == RESET then
    records, reply[k] = '', ''
  elseif not records then
    reply[k] = { 'it is not a list of records' }
    return nil
  end

  local done = held or not refused
  if plan[i + 1] then done = settle(plan, i + 1, first, held) end
  if not done or records == value then return done end
  if written then written[key] = records end
  if records == '' then
    call('DEL', key)
  elseif #records == #value and latest < before - before % GRAIN + GRAIN then
    call('SETRANGE', key, '0', records)
  else
    call('SET', key, records, 'PXAT', expiry(latest))
  end
  return true
end

-- decide makes a call whose values follow KEYS[first] and whose other keys follow
-- KEYS[firstOther]. Most calls are admitted, so it first tries every charge.
local function decide(plan, first, firstOther)
  local others = plan.others
  refused, setBack = plan.op == PEEK and { [0] = true } or nil, false
  for i = 1, others and #others or 0 do
    local ok, report, fits = pcall(ownKeys.check, others[i], KEYS[firstOther + i], plan.op)
    reply[firstOther + i] = ok and report or { type(report) == 'table' and report.err or report }
    if not ok then return end
    if not fits then
      refused = refused or {}
      refused[others[i].group] = true
    end
  end

  if plan[1] then
    local done = settle(plan, 1, first)
    if done == nil then return end
    -- A shadow rule's refusal leaves the other charges standing, and a state
    -- that was moved in time is stored even on a refusal, or it would never age.
    if not done and (setBack or not refused[0]) then settle(plan, 1, first, refused) end
  end

  for i = 1, others and #others or 0 do
    local s = others[i]
    ownKeys.commit(s, refused and (refused[0] or refused[s.group]))
    if plan.op == ADJUST then reply[firstOther + i] = s.kind.report(s) end
  end
end

for k = valueKeys + 1, #KEYS do
  reply[k] = false
end
local plans, order, byte, first, firstOther = { nil }, ARGV[1], string.byte, 0, valueKeys
for c = firstCall, #order do
  local number = byte(order, c)
  local plan = plans[number]
  if not plan then
    plan = readPlan(ARGV[number + 1])
    plans[number] = plan
  end
  decide(plan, first, firstOther)
  first = first + #plan
  if plan.others then firstOther = firstOther + #plan.others end
end
reply[#KEYS + 1] = now
return reply
