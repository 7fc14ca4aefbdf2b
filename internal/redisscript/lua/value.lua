-- A value holds the records of one client's fixed-size limits under one rule.
-- A `slot` of a plan is the entries of a call that live in the same value.

local function loadValue(slot, value)
  local found = 0
  if value == true or #value % RECORD_SIZE ~= 0 then error('it is not a list of records', 0) end
  for offset = 1, #value, RECORD_SIZE do
    local id, used, part, last, fresh = unpackFrom(RECORD, value, offset)
    if last > fresh or fresh >= EXACT then error('it is not a list of records', 0) end
    local s = slot.byID[id]
    if s then s.used, s.part, s.last, s.fresh, found = used, part, last, fresh, found + 1 end
  end
  slot.value, slot.foreign = value, found * RECORD_SIZE < #value
end

local fields, layouts = {}, { [5] = RECORD }

-- packValue returns the value after a call and when all of it is fresh, or
-- nothing if the call changed nothing. Records of limits that the call does not
-- know stay until they are fresh: another plan or release may be using them.
local function packValue(slot)
  local n, latest, changed = 0, 0, 0
  for i = 1, #slot do
    local s = slot[i]
    if s.changed then
      local fresh = s.fresh
      changed = changed + 1
      if fresh > now then
        fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4], fields[n + 5] = s.id, s.used, s.part, s.last, fresh
        n = n + 5
        if fresh > latest then latest = fresh end
      end
    end
  end
  if changed == 0 then return end
  if slot.foreign or changed < #slot then
    for offset = 1, #slot.value, RECORD_SIZE do
      local id, used, part, last, fresh = unpackFrom(RECORD, slot.value, offset)
      local s = slot.byID[id]
      if fresh > now and not (s and s.changed) then
        fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4], fields[n + 5] = id, used, part, last, fresh
        n, latest = n + 5, max(latest, fresh)
      end
    end
  end
  local layout = layouts[n]
  if not layout then
    layout = string.rep(RECORD, n / 5)
    layouts[n] = layout
  end
  return pack(layout, unpack(fields, 1, n)), latest
end

-- readValues gives a string for each value, or true for a key of another type.
local function readValues()
  if valueKeys == 0 then return {} end
  local values, absent, n = call('MGET', unpack(KEYS, 1, valueKeys)), {}, 0
  for k = 1, valueKeys do
    if not values[k] then
      n = n + 1
      values[k], absent[n] = '', KEYS[k]
    end
  end
  if n > 0 and call('EXISTS', unpack(absent)) > 0 then
    for k = 1, valueKeys do
      if values[k] == '' and call('EXISTS', KEYS[k]) > 0 then values[k] = true end
    end
  end
  return values
end
