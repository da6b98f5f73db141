-- Adds a batch to each of some drafts: instances that nobody sees until a commit renames them.
-- A batch that is there already is passed over, so this is safe to resend.

local lifetime = take()
while taken < #ARGV do
  local name, generation, batches, edits = take(), take(), tonumber(take()), take_edits()
  local draft = draft_of(name, generation)
  local was = inspect(draft)
  if was.version == batches then
    apply(draft, was, generation, '', edits, false)
    expire(draft, lifetime)
  elseif was.version ~= batches + 1 then
    return 'lapsed'
  end
end
return 'done'
