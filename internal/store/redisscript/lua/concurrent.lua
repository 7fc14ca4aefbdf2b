-- A concurrency limit has a sorted set of its own. A lease is two members: its
-- id, scored with the time at which it ends, and its id with a '#', scored
-- with minus its slots. The member 'used' has minus the slots of them all.

local function slotPrepare(s, detail)
  s.lease, s.term = pack('<I7', s.ticket), unpackFrom('<I7', detail)
end

local function slotLoad(s, op)
  s.held, s.ended, s.last, s.fresh = 0, {}, now, EXACT - 1
  if op == RESET then return end
  local scores = call('ZMSCORE', s.key, 'used', s.lease .. '#')
  s.used, s.held = -(scores[1] or 0), -(scores[2] or 0)
  s.ended = call('ZRANGEBYSCORE', s.key, '1', format('%d', real))
  for _, lease in ipairs(s.ended) do
    s.used, s.changed = s.used + call('ZMSCORE', s.key, lease .. '#')[1], true
    if lease == s.lease then s.held = 0 end
  end
  if s.used < 0 or s.used >= 2 ^ 48 then error('it is not a set of leases', 0) end
  -- Adjusting by nothing renews a lease. One that Redis does not have is restored
  -- only if the call gives its slots as the need.
  if op == ADJUST and s.held == 0 then s.used, s.held = s.used + s.need, s.need end
  if op == ADJUST and s.held > 0 then s.changed = true end
end

local function slotFits(s)
  return s.used + s.need <= s.n
end

local function slotAdd(s, slots)
  s.used, s.held = s.used + slots, s.held + slots
end

local function slotRefund(s, slots)
  slotAdd(s, -min(slots, s.held))
end

local function slotSave(s)
  if s.used == 0 then return call('DEL', s.key) end
  -- A full server checks only the first write, so the one that grows goes first.
  if s.held > 0 then
    call('ZADD', s.key, -s.used, 'used', real + s.term, s.lease, -s.held, s.lease .. '#')
  else
    call('ZREM', s.key, s.lease, s.lease .. '#')
    call('ZADD', s.key, -s.used, 'used')
  end
  for _, lease in ipairs(s.ended) do
    if lease ~= s.lease then call('ZREM', s.key, lease, lease .. '#') end
  end
  local latest = call('ZRANGE', s.key, '-1', '-1', 'WITHSCORES')[2]
  call('PEXPIREAT', s.key, expiry(latest - lag))
end

local function slotReport(s)
  return pack(RECORD, s.id, s.used, 0, now, now)
end

kinds[7] = {
  prepare = slotPrepare, fits = slotFits, add = slotAdd, refund = slotRefund,
  load = slotLoad, save = slotSave, report = slotReport,
}
