-- Stores a turn's changes or none, and ends the turn. Every check comes before the first write.
-- The verdict is kept under the sender's name, so a resend gets it again and changes nothing.

local in_doubt = take() == '1' -- It was sent before, and the receipt of that may be gone.
local receipt, number, ticket = prefix .. 'receipt:' .. take(), tonumber(take()), take()
local RECEIPT_SECONDS, commits = 3600, prefix .. 'commits'

local function conclude(verdict)
  -- Written on a resend too, as that makes a restarted server sync the log that it loaded.
  redis.call('SET', receipt, number .. ' ' .. verdict, 'EX', RECEIPT_SECONDS)
  if ticket ~= '' then
    pcall(leave, ticket)
  end
  return verdict
end

local last, verdict = string.match(redis.call('GET', receipt) or '0 none', '(%d+) (%a+)')
if tonumber(last) > number then
  return 'late'
elseif tonumber(last) == number then
  return conclude(verdict)
end

for key, kind in pairs({[listed] = 'zset', [due] = 'zset', [commits] = 'stream'}) do
  local found = redis.call('TYPE', key).ok
  if found ~= kind and found ~= 'none' then
    return redis.error_reply('WRONGTYPE a key that all instances share was overwritten')
  end
end

-- For a change that took no turn: whether nobody has or awaits one, and its keys are new.
local function may_skip_turn(change)
  for _, theirs in ipairs(redis.call('LRANGE', queue, 0, -1)) do
    local named = redis.call('SMISMEMBER', prefix .. 'turn:' .. theirs, change.name, '*')
    if named[1] + named[2] > 0 then
      return false
    end
  end
  for i = change.edits.first, change.edits.last, 3 do
    local name = ARGV[i + 1]
    if string.sub(name, 1, 1) == 'k' and redis.call('HGET', base_of(change.name) .. 'records', name) then
      return false
    end
  end
  return true
end

local changes = {}
while taken < #ARGV do
  local change = {}
  for _, field in ipairs({'name', 'how', 'stamp', 'expected', 'generation', 'batches', 'record', 'due'}) do
    change[field] = take()
  end
  change.edits, change.was = take_edits(), inspect_live(change.name)
  if ticket == '' and change.was.record and may_skip_turn(change) then
    change.stamp = change.was.stamp
  end
  if change.was.stamp ~= change.stamp or (change.was.record or '') ~= change.expected then
    return conclude('moved')
  elseif change.how == 'create' then
    change.draft = inspect(draft_of(change.name, change.generation))
    if change.draft.version ~= tonumber(change.batches) then
      return conclude('lapsed')
    end
  end
  changes[#changes + 1] = change
  -- A version never comes back, so this one shows that no earlier sending was stored. An instance
  -- can be absent or damaged a second time, which shows nothing.
  in_doubt = in_doubt and not change.was.generation
end
if in_doubt then
  return conclude('unknown')
end

-- A user may be denied a command, and that too must be found out before the first write.
for _, command in ipairs({
  {'HSET', listed, '', ''}, {'HDEL', listed, ''}, {'ZADD', listed, '0', ''}, {'ZREM', due, ''},
  {'UNLINK', due}, {'RENAME', due, due}, {'PERSIST', due}, {'PEXPIRE', due, '1'},
  {'SET', receipt, ''}, {'HGET', due, ''}, {'ZRANGEBYLEX', due, '-', '+'},
}) do
  if not redis.acl_check_cmd(unpack(command)) then
    return redis.error_reply('NOPERM this user may not run ' .. command[1])
  end
end
redis.call('XADD', commits, 'MAXLEN', 1, '*', 'commit', '')

local function erase(base, was)
  redis.call('UNLINK', base .. 'head', base .. 'records', base .. 'index')
  local removed = was.removed
  while removed and removed > 0 do
    local past = past_of(base, was.generation, removed)
    removed = tonumber(redis.pcall('GET', past .. 'head'))
    redis.call('UNLINK', past .. 'head', past .. 'records', past .. 'index')
  end
end

for _, change in ipairs(changes) do
  local name, base, was = change.name, base_of(change.name), change.was
  if change.how ~= 'append' and was.stamp ~= '' then
    erase(base, was)
  end
  if change.how == 'drop' then
    redis.call('ZREM', listed, entry_of(name))
    redis.call('ZREM', due, entry_of(name))
  else
    if change.draft then
      was = change.draft
      for _, part in ipairs(PARTS) do
        local key = draft_of(name, change.generation) .. part
        if redis.call('PERSIST', key) == 1 then
          redis.call('RENAME', key, base .. part)
        end
      end
    end
    local generation = was.generation or change.generation
    apply(base, was, generation, change.record, change.edits, not change.draft)
    redis.call('HSET', base .. 'head', 'due', change.due)
    enlist(name, change.due)
  end
end
return conclude('done')
