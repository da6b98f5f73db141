-- A range of `instances` or of `due`, each entry with its head. Gives nil if that list has lost
-- the empty entry, which it holds for as long as it is complete.

local key = prefix .. take()
if not redis.call('ZSCORE', key, '') then
  return false
end
local found = {}
for i, entry in ipairs(redis.call('ZRANGE', key, unpack(ARGV, taken + 1))) do
  local name = string.gsub(entry, ' ', '/', 1)
  local record = redis.pcall('HGET', base_of(name) .. 'head', 'record')
  found[i] = {name, type(record) == 'string' and record or ''}
end
return found
