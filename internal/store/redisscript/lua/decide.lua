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
