-- Joins the queue, or keeps a place in it. Gives the views of the instances once the turn has
-- come, and until then the stream on which the nearest ticket in the way will say that it left.

redis.set_repl(redis.REPL_NONE)
local ticket, lease = take(), take()
local mine, everything = prefix .. 'turn:' .. ticket, taken == #ARGV
if redis.call('EXISTS', mine) == 0 or not redis.call('LPOS', queue, ticket) then
  redis.call('LREM', queue, 1, ticket)
  redis.call('RPUSH', queue, ticket)
  if everything then
    redis.call('SADD', mine, '*')
  end
  for i = taken + 1, #ARGV do
    redis.call('SADD', mine, ARGV[i])
  end
end
redis.call('PEXPIRE', mine, lease)

local ahead = redis.call('LRANGE', queue, 0, redis.call('LPOS', queue, ticket))
for i = #ahead - 1, 1, -1 do
  local theirs = prefix .. 'turn:' .. ahead[i]
  if redis.call('EXISTS', theirs) == 0 then
    leave(ahead[i])
  elseif everything or redis.call('SISMEMBER', theirs, '*') == 1
      or redis.call('SINTERCARD', 2, mine, theirs, 'LIMIT', 1) == 1 then
    local left = prefix .. 'left:' .. ahead[i]
    redis.call('DEL', left)
    redis.call('XADD', left, '0-1', 'awaited', '')
    redis.call('PEXPIRE', left, lease)
    return left
  end
end

local views = {}
for i = taken + 1, #ARGV do
  views[i - taken] = view_of(ARGV[i])
end
return views
