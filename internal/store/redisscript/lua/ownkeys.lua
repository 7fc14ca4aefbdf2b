-- Logs and leases vary in size, so each has a key of its own. Such an entry s is
-- a table of the limit, the charge and the state, and its kind is a table of
-- verbs: load, fits, add, refund, report and save.

local min, max, format = math.min, math.max, string.format

ownKeys = {}

function ownKeys.entry(kind, id, group, n, period, cost, need, ticket, detail)
  local s = {
    kind = kind, id = id, group = group, n = n, period = period, most = MAX_USE * n,
    cost = cost, need = need, ticket = ticket,
  }
  if kind.prepare then kind.prepare(s, detail) end
  return s
end

-- advance brings s to now, by the same rules as update in value.lua.
local function advance(s)
  local back = s.last - now
  if back > SKEW then
    s.last, s.fresh, s.changed = now, s.fresh - back, true
    s.kind.rebase(s, back)
  end
  local at = max(now, s.last)
  if at >= s.fresh then
    s.used, s.part, s.fresh = 0, 0, at
  elseif s.kind.advance then
    s.kind.advance(s, at)
  end
  s.last = at
end

-- check reads the key and writes nothing. It returns a report, and whether the
-- need fits. A key that cannot be read raises an error.
function ownKeys.check(s, key, op)
  s.key, s.used, s.part, s.last, s.fresh, s.changed = key, 0, 0, 0, 0, op == RESET
  s.kind.load(s, op)
  advance(s)
  return s.kind.report(s), op ~= TAKE or s.need == 0 or s.kind.fits(s)
end

-- commit charges or refunds, unless the entry is held back, and writes the key.
function ownKeys.commit(s, held)
  if s.cost ~= 0 and not held then
    local verb = s.cost > 0 and s.kind.add or s.kind.refund
    verb(s, math.abs(s.cost))
    s.changed = true
  end
  if s.changed then s.kind.save(s) end
end
