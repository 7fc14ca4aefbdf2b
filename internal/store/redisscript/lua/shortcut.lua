-- Nearly every step is simple: one Take that charges one value, which holds just
-- the call's own records, and fits. The shortcut decides such steps as decide.lua
-- would, with a fifth fewer instructions in Redis. At any other step it changes nothing.

-- admitSimpleSteps goes on until the batch ends, or a step is not simple.
local function admitSimpleSteps()
  while step < headerSize do
    local number, _, count, low, high = byte(header, step, step + 4)
    local plan = plans[number] or readPlan(number)
    if count > 1 or not plan.isSimple then return end

    local k = low + high * 256
    local entries, value = plan[1], values[k]
    local entryCount, isNew = #entries, value == ''
    if #value ~= entryCount * RECORD_SIZE and not isNew then return end

    local records, latest, before = nil, 0, 0
    for i = 1, entryCount do
      local entry = entries[i]
      local id, used, part, last, fresh, fits = entry[1], 0, 0, now, now, nil
      if not isNew then
        id, used, part, last, fresh = unpackFrom(RECORD, value, (i - 1) * RECORD_SIZE + 1)
        if id ~= entry[1] or last > now or last > fresh or fresh >= EXACT then return end
        if fresh > before then before = fresh end
        if fresh <= now then used, part, last, fresh = 0, 0, now, now end
      end
      fits, used, part, fresh = entry[4](used, part, last, fresh, now, entry[3], false)
      if not fits then return end
      local record = pack(RECORD, id, used, part, now, fresh)
      records = records and records .. record or record
      if fresh > latest then latest = fresh end
    end

    setValue(k, records, latest, before)
    replySize = replySize + 1
    reply[replySize] = value
    step = step + 5
  end
end

-- Ending here also saves making the functions of the files that follow.
admitSimpleSteps()
if step >= headerSize then return finish() end
