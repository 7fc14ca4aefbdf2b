-- A value holds the records of one client's fixed-size limits under one rule.
-- The values of a batch are read once, at its start, and written once, at its end.
--
-- An entry of a call is an array, which is cheaper than named fields: id, group,
-- cost, step, and whether it has a need.

-- What the entries of the call in hand have come to: the set of groups that do
-- not fit, if there are any, and whether the clock was found set back.
local refused, setBack

-- find is the offset of the record with an id, or nil.
local function find(value, id)
  for offset = 1, #value, RECORD_SIZE do
    if unpackFrom('<I6', value, offset) == id then return offset end
  end
end

-- update works out a value after the entries that live in it, with no charge for
-- the groups in `held`.
-- It returns the records, when they are all fresh, and when the old ones were.
-- For a value that is not a list of records it returns nothing.
local function update(entries, value, held, reset)
  local size, records, latest, before, found = #value, '', 0, 0, 0
  if size % RECORD_SIZE ~= 0 then return end
  for i = 1, #entries do
    local entry = entries[i]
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
    for i = 1, #entries do
      keep = keep and entries[i][1] ~= id
    end
    if keep then
      records = records .. value:sub(offset, offset + RECORD_SIZE - 1)
      latest, before = math.max(latest, fresh), math.max(before, fresh)
    end
  end
  return records, latest, before
end

-- UNREADABLE stands for a value that could not be read. update turns it down.
local UNREADABLE = '?'

-- readDeclared reads the values of keys that the script declared.
local function readDeclared()
  if valueCount == 0 then return {} end
  local found, absent = call('MGET', unpack(keys, 1, valueCount)), nil
  for k = 1, valueCount do
    if not found[k] then
      found[k] = ''
      absent = absent or {}
      absent[#absent + 1] = keys[k]
    end
  end
  -- MGET also calls a key of another type absent.
  if absent and call('EXISTS', unpack(absent)) > 0 then
    for k = 1, valueCount do
      if found[k] == '' and call('EXISTS', keys[k]) > 0 then found[k] = UNREADABLE end
    end
  end
  return found
end

-- readCrossSlot reads one key at a time, since MGET takes keys of one slot only.
-- A read fails if the key has moved to another node, or would be made there.
local function readCrossSlot()
  local found, try = {}, redis.pcall
  for k = 1, valueCount do
    local value = try('GETRANGE', keys[k], '0', '-1')
    found[k] = type(value) == 'string' and value or UNREADABLE
  end
  return found
end

-- By the number of the key: the value in Redis, the value after the calls so far,
-- and, if the key needs a new expiry, when its records are all fresh.
local stored = crossSlot and readCrossSlot() or readDeclared()
local values, newExpiry = { unpack(stored) }, {}

-- setValue takes what update returned as the value of key number k.
local function setValue(k, records, latest, before)
  local keepsExpiry = #records == #values[k] and latest < before - before % GRAIN + GRAIN
  if not keepsExpiry or newExpiry[k] then newExpiry[k] = latest end
  values[k] = records
end

local function writeValues()
  for k = 1, valueCount do
    local value = values[k]
    if value == stored[k] then -- nothing to write
    elseif value == '' then
      call('DEL', keys[k])
    elseif newExpiry[k] then
      call('SET', keys[k], value, 'PXAT', expiry(newExpiry[k]))
    else
      call('SETRANGE', keys[k], '0', value)
    end
  end
end
