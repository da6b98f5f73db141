-- Changing an instance's records. An error undoes nothing, so nothing here can fail on keys that
-- `inspect` has passed.

local PAST_MILLISECONDS = 30000

local function expire(base, milliseconds)
  for _, part in ipairs(PARTS) do
    redis.call('PEXPIRE', base .. part, milliseconds)
  end
end

-- Takes a count, and steps over that many edits of three arguments each.
local function take_edits()
  local count = tonumber(take())
  local edits = {first = taken + 1, last = taken + 3 * count}
  taken = edits.last
  return edits
end

-- A key's value starts with its revision and its time, and it is listed under both as well.
local function aliases(name, value)
  if string.sub(name, 1, 1) ~= 'k' then
    return {}
  end
  local key = string.sub(name, 2)
  return {'r' .. string.sub(value, 9, 16) .. key, 'u' .. string.sub(value, 17, 24) .. key}
end

-- Makes the next version of what `was` describes. If it has readers, they keep what is removed.
local function apply(base, was, generation, record, edits, has_readers)
  local version, removed = was.version + 1, was.removed
  local born, past = struct.pack('>d', version), past_of(base, generation, version)

  local function put(at, name, value)
    redis.call('HSET', at .. 'records', name, value)
    redis.call('ZADD', at .. 'index', 0, name)
  end

  local function remove(name)
    local value = redis.call('HGET', base .. 'records', name)
    if not value then
      return
    end
    redis.call('HDEL', base .. 'records', name)
    redis.call('ZREM', base .. 'index', name)
    if has_readers and string.sub(value, 1, 8) ~= born then
      if removed ~= version then
        redis.call('UNLINK', past .. 'records', past .. 'index')
        removed = version
      end
      put(past, name, value)
    end
    for _, alias in ipairs(aliases(name, value)) do
      remove(alias)
    end
  end

  for i = edits.first, edits.last, 3 do
    local name, other = ARGV[i + 1], ARGV[i + 2]
    if ARGV[i] == 'put' then
      local value = born .. other
      remove(name)
      put(base, name, value)
      for _, alias in ipairs(aliases(name, value)) do
        put(base, alias, born)
      end
    else
      for _, each in ipairs(redis.call('ZRANGEBYLEX', base .. 'index', '[' .. name, '[' .. other)) do
        remove(each)
      end
    end
  end
  if removed == version then
    redis.call('SET', past .. 'head', was.removed)
    expire(past, PAST_MILLISECONDS)
  end
  redis.call('HSET', base .. 'head', 'record', record, 'generation', generation,
    'version', version, 'removed', removed, 'count', redis.call('HLEN', base .. 'records'))
end

local function draft_of(name, generation)
  return base_of(name) .. 'draft:' .. generation .. ':'
end
