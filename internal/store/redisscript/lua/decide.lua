-- The script decides a batch of calls, in order. batch.go writes its input, and
-- deliver.go reads its reply.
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
local NOT_MERGED = -1
local byte = string.byte

local plans = {}

-- readPlan gives a list with the entries of each value. The entries that have
-- keys of their own are in `others`.
local function readPlan(number)
  local text, offset = ARGV[#ARGV - number], 1
  local plan = { nil, op = 0, keyCount = 0 }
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
  plan.keyCount = #plan + (plan.others and #plan.others or 0)
  plans[number] = plan
  return plan
end

local reply, replySize = { now }, 1

-- keyNumber is that of a step's i-th key, if the step begins at this offset.
local function keyNumber(step, i)
  local low, high = byte(header, step + 2 * i + 1, step + 2 * i + 2)
  return low + high * 256
end

-- tryValues works out the values of a call from the i-th on, with no charge for
-- the groups in `held`. It keeps the new values if there are such groups, or if
-- nothing was refused. It returns whether all of them could be read.
local function tryValues(plan, step, i, held)
  local k = keyNumber(step, i)
  local value = values[k]
  local records, latest, before = update(plan[i], value, held, plan.op == RESET)
  if not records and plan.op == RESET then
    value, records, latest, before = '', '', 0, 0
  end
  if not held then reply[replySize + i] = records and value or { 'it is not a list of records' } end

  local readable = records ~= nil
  if plan[i + 1] then
    if not readable then refused = refused or {} end -- so that no later value is kept
    readable = tryValues(plan, step, i + 1, held) and readable
  end
  if readable and (held or not refused) then setValue(k, records, latest, before) end
  return readable
end

-- checkOthers reads the logs and leases of a call, and writes nothing. It returns
-- whether all of them could be read.
local function checkOthers(plan, step)
  local readable = true
  for i, s in ipairs(plan.others) do
    local key = keys[valueCount + keyNumber(step, #plan + i)]
    local ok, report, fits = pcall(ownKeys.check, s, key, plan.op)
    if not ok then
      readable, refused = false, refused or {}
      report = { type(report) == 'table' and report.err or report }
    elseif not fits then
      refused = refused or {}
      refused[s.group] = true
    end
    reply[replySize + #plan + i] = report
  end
  return readable
end

local function commitOthers(plan)
  for i, s in ipairs(plan.others) do
    ownKeys.commit(s, refused and (refused[0] or refused[s.group]))
    if plan.op == ADJUST then reply[replySize + #plan + i] = s.kind.report(s) end
  end
end

-- execute makes one call, or all the calls of a step if the plan is merged. It
-- returns whether its answer holds for all the calls that the step has left.
local function execute(plan, step, merged)
  refused, setBack = plan.op == PEEK and { [0] = true } or nil, false

  -- Most calls are admitted, so first try every charge.
  local readable = not plan.others or checkOthers(plan, step)
  if plan[1] then readable = tryValues(plan, step, 1) and readable end
  if not readable then
    replySize = replySize + plan.keyCount
    return true
  end
  if refused and merged then
    replySize = replySize + 1
    reply[replySize] = NOT_MERGED
    return false
  end

  -- A shadow rule's refusal leaves the other charges standing. A state that was
  -- moved in time is stored even on a refusal, or it would never age.
  if refused and plan[1] and (setBack or not refused[0]) then tryValues(plan, step, 1, refused) end
  if plan.others then commitOthers(plan) end
  replySize = replySize + plan.keyCount
  if not refused or plan.op ~= TAKE then return merged end

  for group in pairs(refused) do
    replySize = replySize + 1
    reply[replySize] = group
  end
  return refused[0]
end

local step, headerSize = firstStep, #header
while step < headerSize do
  local number, mergedNumber, count = byte(header, step, step + 2)
  local done = mergedNumber > 0 and execute(plans[mergedNumber] or readPlan(mergedNumber), step, true)
  local plan = plans[done and mergedNumber or number] or readPlan(number)
  while count > 0 and not done do
    done = execute(plan, step, false)
    count = count - 1
  end
  step = step + 3 + 2 * plan.keyCount
end
writeValues()
return reply
