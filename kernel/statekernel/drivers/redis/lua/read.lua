-- Records as they were at a version. Gives a list of {cut, name, value, name, value...}, one for
-- the live records and one for each removal since; `cut` is where a range stopped short.

local name, generation, version, how = take(), take(), tonumber(take()), take()
local base, now = base_of(name), inspect_live(name)
if now.lost then
  return now.lost
elseif now.generation ~= generation or now.version < version then
  return 'overtaken'
end

local layers, removed = {base}, now.removed
while removed > version do
  local past = past_of(base, generation, removed)
  removed = tonumber(redis.call('GET', past .. 'head'))
  if not removed or redis.call('EXISTS', past .. 'records', past .. 'index') < 2 then
    return 'overtaken'
  end
  layers[#layers + 1] = past
end

local pages = {}
for place, layer in ipairs(layers) do
  local page, names, room = {''}, {}, math.huge
  if how == 'named' then
    for i = taken + 1, #ARGV do
      names[i - taken] = ARGV[i]
    end
  else
    local from, to, most, bytes = unpack(ARGV, taken + 1)
    local command = how == 'down' and 'ZREVRANGEBYLEX' or 'ZRANGEBYLEX'
    names, room = redis.call(command, layer .. 'index', from, to, 'LIMIT', 0, most), tonumber(bytes)
    if #names == tonumber(most) then
      page[1] = names[#names]
    end
  end
  for _, each in ipairs(names) do
    local value = redis.call('HGET', layer .. 'records', each)
    if (value and #value < 8) or (not value and how ~= 'named') then
      return 'records'
    elseif value and struct.unpack('>d', value) <= version then
      page[#page + 1] = each
      page[#page + 1] = string.sub(value, 9)
      room = room - #value
      if room <= 0 then
        page[1] = each
        break
      end
    end
  end
  pages[place] = page
end
return pages
