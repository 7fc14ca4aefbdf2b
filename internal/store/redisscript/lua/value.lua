-- A value holds the records of one client's fixed-size limits under one rule.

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
