-- Arguments: instances. Gives the view of each.
local views = {}
for i = 2, #ARGV do
  views[i - 1] = view_of(ARGV[i])
end
return views
