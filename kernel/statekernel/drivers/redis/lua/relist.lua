-- Arguments: instances. Puts those that still have a key back in the lists.
for i = 2, #ARGV do
  local base = base_of(ARGV[i])
  if inspect(base).stamp ~= '' then
    enlist(ARGV[i], redis.pcall('HGET', base .. 'head', 'due'))
  end
end
