-- This probe fails unless a script that declares no keys may read and write keys
-- of several slots. It takes them as arguments, and leaves none behind.

for _, key in ipairs(ARGV) do
  redis.call('GETRANGE', key, '0', '-1')
  redis.call('SET', key, '', 'PX', '1000')
  redis.call('DEL', key)
end
return 1
