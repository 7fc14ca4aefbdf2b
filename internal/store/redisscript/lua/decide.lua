-- This file decides the steps that the shortcut leaves.

local NOT_MERGED = -1

-- keyNumber is that of the i-th key of the step in hand.
local function keyNumber(i)
  local low, high = byte(header, step + 2 * i + 1, step + 2 * i + 2)
  return low + high * 256
end

local function keyCount(plan)
  return #plan + (plan.others and #plan.others or 0)
end

-- tryValues works out the values of a call from the i-th on, with no charge for
-- the groups in `held`. It keeps the new values if there are such groups, or if
-- nothing was refused. It returns whether all of them could be read.
local function tryValues(plan, i, held)
  local k = keyNumber(i)
  local value = values[k]
  local records, latest, before = update(plan[i], value, held, plan.op == RESET)
  if not records and plan.op == RESET then
    value, records, latest, before = '', '', 0, 0
  end
  if not held then reply[replySize + i] = records and value or { 'it is not a list of records' } end

  local readable = records ~= nil
  if plan[i + 1] then
    if not readable then refused = refused or {} end -- so that no later value is kept
    readable = tryValues(plan, i + 1, held) and readable
  end
  if readable and (held or not refused) then setValue(k, records, latest, before) end
  return readable
end

-- checkOthers reads the logs and leases of a call, and writes nothing. It returns
-- whether all of them could be read.
local function checkOthers(plan)
  local readable = true
  for i, s in ipairs(plan.others) do
    local key = keys[valueCount + keyNumber(#plan + i)]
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
local function execute(plan, merged)
  refused, setBack = plan.op == PEEK and { [0] = true } or nil, false

  -- Most calls are admitted, so first try every charge.
  local readable = not plan.others or checkOthers(plan)
  if plan[1] then readable = tryValues(plan, 1) and readable end
  if not readable then
    replySize = replySize + keyCount(plan)
    return true
  end
  if refused and merged then
    replySize = replySize + 1
    reply[replySize] = NOT_MERGED
    return false
  end

  -- A shadow rule's refusal leaves the other charges standing. A state that was
  -- moved in time is stored even on a refusal, or it would never age.
  if refused and plan[1] and (setBack or not refused[0]) then tryValues(plan, 1, refused) end
  if plan.others then commitOthers(plan) end
  replySize = replySize + keyCount(plan)
  if not refused or plan.op ~= TAKE then return merged end

  for group in pairs(refused) do
    replySize = replySize + 1
    reply[replySize] = group
  end
  return refused[0]
end

while step < headerSize do
  local number, mergedNumber, count = byte(header, step, step + 2)
  local plan = plans[number] or readPlan(number)
  local done = mergedNumber > 0 and execute(plans[mergedNumber] or readPlan(mergedNumber), true)
  while count > 0 and not done do
    done = execute(plan, false)
    count = count - 1
  end
  step = step + 3 + 2 * keyCount(plan)
  admitSimpleSteps()
end
return finish()
