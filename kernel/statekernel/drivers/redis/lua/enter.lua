-- Joins the queue for the first few instances, or keeps a place in it. Until the turn comes, it
-- gives the stream on which the nearest ticket in the way will say that it left. Then it gives
-- each instance's view and the keys asked for, or nil for a further one that another ticket names.

redis.set_repl(redis.REPL_NONE)
local ticket, lease, needed, wanted = take(), take(), tonumber(take()), {}
while taken < #ARGV do
  local name, count = take(), tonumber(take())
  wanted[#wanted + 1] = {name = name, first = taken + 1, last = taken + count}
  taken = taken + count
end

local mine = prefix .. 'turn:' .. ticket
if redis.call('EXISTS', mine) == 0 or not redis.call('LPOS', queue, ticket) then
  redis.call('LREM', queue, 1, ticket)
  redis.call('RPUSH', queue, ticket)
  if needed == 0 then
    redis.call('SADD', mine, '*')
  end
  for i = 1, needed do
    redis.call('SADD', mine, wanted[i].name)
  end
end
redis.call('PEXPIRE', mine, lease)

local tickets, others, passed = redis.call('LRANGE', queue, 0, -1), {}, false
for i = #tickets, 1, -1 do
  local theirs = prefix .. 'turn:' .. tickets[i]
  if theirs == mine then
    passed = true
  elseif redis.call('EXISTS', theirs) == 0 then
    leave(tickets[i])
  elseif passed and (needed == 0 or redis.call('SISMEMBER', theirs, '*') == 1
      or redis.call('SINTERCARD', 2, mine, theirs, 'LIMIT', 1) == 1) then
    local left = prefix .. 'left:' .. tickets[i]
    redis.call('DEL', left)
    redis.call('XADD', left, '0-1', 'awaited', '')
    redis.call('PEXPIRE', left, lease)
    return left
  else
    others[#others + 1] = theirs
  end
end

local function claim(name)
  for _, theirs in ipairs(others) do
    if redis.call('SISMEMBER', theirs, name) == 1 then
      return false
    end
  end
  return redis.call('SADD', mine, name)
end

local found = {}
for i, each in ipairs(wanted) do
  found[i] = false
  if i <= needed or claim(each.name) then
    local view, values = view_of(each.name), {}
    for at = each.first, view[3] > 0 and each.last or 0 do
      local value = redis.call('HGET', base_of(each.name) .. 'records', 'k' .. ARGV[at])
      values[#values + 1] = value and string.sub(value, 9)
    end
    found[i] = {view, values}
  end
end
return found
