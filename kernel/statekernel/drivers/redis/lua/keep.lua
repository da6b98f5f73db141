-- Arguments: a lifetime, then an instance and a generation for each draft. 0 removes them.
local lifetime = take()
while taken < #ARGV do
  expire(draft_of(take(), take()), lifetime)
end
