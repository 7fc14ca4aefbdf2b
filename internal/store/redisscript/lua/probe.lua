-- The probe runs every command that the deciding script may run, so that a
-- missing permission, a full server or a read-only one shows here. It is a
-- script of its own, and leaves no key behind.

local key = KEYS[1]
local commands = {
  { 'TIME' },
  { 'SET', key, '', 'PXAT', '9000000000000' },
  { 'PEXPIREAT', key, '1' },
  { 'MGET', key },
  { 'EXISTS', key },
  { 'GETRANGE', key, '0', '0' },
  { 'SETRANGE', key, '0', '' },
  { 'ZADD', key, 'XX', '0', '' },
  { 'ZMSCORE', key, '' },
  { 'ZRANGE', key, '0', '0' },
  { 'ZRANGEBYSCORE', key, '0', '0' },
  { 'ZREM', key, '' },
  { 'DEL', key },
}
for _, command in ipairs(commands) do
  local result = redis.pcall(unpack(command))
  if type(result) == 'table' and result.err then
    if command[1] == 'PEXPIREAT' then redis.pcall('DEL', key) end
    return redis.error_reply(result.err .. ' (running ' .. command[1] .. ')')
  end
end
return 1
