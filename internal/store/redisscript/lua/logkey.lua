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
