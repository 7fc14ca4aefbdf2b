-- The script decides a batch of calls, in order.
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

local ENTRY = '<I6I2I2I6I6I6i7I6I7Bc0'

local function readPlan(text)
  local plan, offset = { op = text:byte(1), values = {}, others = {} }, 2
  while offset <= #text do
    local id, place, group, n, period, capacity, cost, need, ticket, detail
    id, place, group, n, period, capacity, cost, need, ticket, detail, offset = unpackFrom(ENTRY, text, offset)
    local kind, most = kinds[id % 256], MAX_USE * capacity
    local s = {
      used = 0, part = 0, last = 0, fresh = 0, changed = false,
      kind = kind, n = n, period = period, capacity = capacity, most = most,
      cost = max(min(cost, most), -most), need = need, group = group, ticket = ticket, id = id, detail = detail,
    }
    if kind.prepare then kind.prepare(s, detail) end
    plan[#plan + 1] = s
    if kind.load then
      plan.others[place] = s
    else
      local slot = plan.values[place] or { byID = {}, value = '', foreign = false }
      plan.values[place], slot[#slot + 1], slot.byID[id] = slot, s, s
    end
  end
  return plan
end

local reply, written, freshAt = readValues(), {}, {}

-- reading is the index of the key that an error would be about.
local reading

-- decide works out a call whose keys follow KEYS[v] and KEYS[o]. It writes nothing.
local function decide(plan, v, o)
  local op, values, others, count = plan.op, plan.values, plan.others, #plan
  for i = 1, count do
    local s = plan[i]
    s.used, s.part, s.last, s.fresh, s.changed = 0, 0, 0, 0, false
  end
  for i = 1, #values do
    reading = v + i
    local value = written[KEYS[v + i]] or reply[v + i]
    if op == RESET and not pcall(loadValue, values[i], value) then value = '' end
    loadValue(values[i], value)
    reply[v + i] = value
  end
  for i = 1, #others do
    reading, others[i].key = o + i, KEYS[o + i]
    others[i].kind.load(others[i], op)
  end

  local refused -- the set of groups that do not fit, if there are any
  for i = 1, count do
    local s = plan[i]
    if op == RESET then s.used, s.part, s.last, s.fresh, s.changed = 0, 0, 0, 0, true end
    advance(s)
    if op == TAKE and s.need > 0 and s.fresh > s.last and not s.kind.fits(s) then
      refused = refused or {}
      refused[s.group] = true
    end
  end
  for i = 1, #others do
    if op ~= ADJUST then reply[o + i] = others[i].kind.report(others[i]) end
  end
  if op == PEEK or op == RESET or refused and refused[0] then return end

  for i = 1, count do
    local s = plan[i]
    local cost = s.cost
    if cost > 0 and not (refused and refused[s.group]) then
      s.kind.add(s, cost)
      s.changed = true
    elseif cost < 0 and op == ADJUST then
      s.kind.refund(s, -cost)
      s.changed = true
    end
  end
  for i = 1, #others do
    if op == ADJUST then reply[o + i] = others[i].kind.report(others[i]) end
  end
end

local plans, v, o = {}, 0, valueKeys
for i = 2, #ARGV do
  plans[i - 2] = readPlan(ARGV[i])
end
for i = valueKeys + 1, #KEYS do
  reply[i] = ''
end
local order = { string.byte(ARGV[1], firstCall, -1) }
for c = 1, #order do
  local plan = plans[order[c]]
  local values, others = plan.values, plan.others
  local ok, problem = pcall(decide, plan, v, o)
  if ok then
    for i = 1, #values do
      local value, latest = packValue(values[i])
      if value then written[KEYS[v + i]], freshAt[KEYS[v + i]] = value, latest end
    end
    for i = 1, #others do
      if others[i].changed then others[i].kind.save(others[i]) end
    end
  else
    reply[reading] = { type(problem) == 'table' and problem.err or problem }
  end
  v, o = v + #values, o + #others
end

-- Each value is written once, however many calls changed it.
for key, value in pairs(written) do
  if value == '' then call('DEL', key) else call('SET', key, value, 'PXAT', expiry(freshAt[key])) end
end
reply[#KEYS + 1] = now
return reply
