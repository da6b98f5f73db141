-- Gives the storage format. Where nothing is stored, it starts a store of the format given.
local format = redis.call('GET', prefix .. 'format')
if not format then
  format = take()
  if redis.call('EXISTS', listed, due) == 0 then
    redis.call('ZADD', listed, 0, '')
    redis.call('ZADD', due, '+inf', '')
  end
  redis.call('SET', prefix .. 'format', format)
end
return format
