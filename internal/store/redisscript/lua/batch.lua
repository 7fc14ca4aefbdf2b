-- The script decides a batch of calls, in order. batch.go writes its input, and
-- deliver.go reads its reply. This file has both formats, and reads and writes the
-- values: each once, at the start and at the end of the run.
--
-- The keys are those of the values, each once, and then those of logs and leases.
-- The last argument is the header: a test's time, the number of values, and the
-- steps. The arguments before it are the plans, numbered backwards from 1.
--
-- A plan is an operation and its entries, without keys. A step is one or more
-- identical calls: their plan, their merged plan or 0, how many they are, and the
-- numbers of their keys. A merged plan charges for all of them at once.
--
-- The reply is the time, and then an answer for each plan that was executed:
--
--   * for each value, the value as the call found it;
--   * for each log or set of leases, a report;
--   * for a Take, the number of each group that was refused.
--
-- An array in place of a value or report says why its key could not be read. Such
-- a call changes nothing. A merged plan that does not fit answers NOT_MERGED.

local ENTRY = '<BI6I2I2I6I6I6i7I6I7Bc0'
local byte = string.byte

-- step is the offset in the header of the next step to decide.
local step, headerSize = firstStep, #header

-- A nil in a constructor makes room for one element, which is all that a lone call needs.
local plans = { nil }
local reply, replySize = { now, nil }, 1

-- readPlan gives a list with the entries of each value. Such an entry is an array,
-- which is cheaper than named fields: id, group, cost, step function, and whether
-- it has a need. The entries that have keys of their own are in `others`.
local function readPlan(number)
  local text, offset = ARGV[#ARGV - number], 1
  local plan = { nil, op = 0, isSimple = true }
  while offset <= #text do
    local op, id, place, group, n, period, capacity, cost, need, ticket, detail, after = unpackFrom(ENTRY, text, offset)
    local kind = kinds[id % 256]
    plan.op, offset = op, after
    if op ~= TAKE or cost == 0 or place > 1 then plan.isSimple = false end
    if type(kind) == 'table' then
      plan.isSimple = false
      plan.others = plan.others or {}
      plan.others[place] = ownKeys.entry(kind, id, group, n, period, cost, need, ticket, detail)
    else
      local entry = { id, group, cost, kind(n, period, capacity, need, ticket, detail), need > 0 }
      if plan[place] then plan[place][#plan[place] + 1] = entry else plan[place] = { entry } end
    end
  end
  plans[number] = plan
  return plan
end

-- UNREADABLE stands for a value that could not be read. It is no list of records.
local UNREADABLE = '?'

-- stored has the values in Redis, by the number of their key. An absent one is empty.
local stored
if crossSlot or valueCount == 0 then
  -- MGET takes keys of one slot only. A read fails if the key has moved to another
  -- node, or would be made there.
  local try = redis.pcall
  stored = {}
  for k = 1, valueCount do
    local value = try('GETRANGE', keys[k], '0', '-1')
    stored[k] = type(value) == 'string' and value or UNREADABLE
  end
else
  local absent
  stored = call('MGET', unpack(keys, 1, valueCount))
  for k = 1, valueCount do
    if not stored[k] then
      stored[k] = ''
      absent = absent or {}
      absent[#absent + 1] = keys[k]
    end
  end
  -- MGET also calls a key of another type absent.
  if absent and call('EXISTS', unpack(absent)) > 0 then
    for k = 1, valueCount do
      if stored[k] == '' and call('EXISTS', keys[k]) > 0 then stored[k] = UNREADABLE end
    end
  end
end

-- values has them as the calls so far have left them. For a key that needs a new
-- expiry, newExpiry has the time at which its records are all fresh.
local values, newExpiry = { unpack(stored) }, {}

-- setValue changes the value of key number k. Its new records are all fresh at
-- `latest`, and the old ones were at `before`.
local function setValue(k, records, latest, before)
  local keepsExpiry = #records == #values[k] and latest < before - before % GRAIN + GRAIN
  if not keepsExpiry or newExpiry[k] then newExpiry[k] = latest end
  values[k] = records
end

-- finish writes the values that have changed, and returns the reply.
local function finish()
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
  return reply
end
