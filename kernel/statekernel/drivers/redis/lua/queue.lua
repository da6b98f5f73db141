-- Turns. `queue` lists the tickets in order of arrival, and each has a leased set of instances.
-- None of it is logged or replicated: a turn costs no sync, and a restart frees every turn.

local queue = prefix .. 'queue'

local function leave(ticket)
  redis.set_repl(redis.REPL_NONE)
  redis.call('LREM', queue, 1, ticket)
  redis.call('DEL', prefix .. 'turn:' .. ticket)
  redis.call('XADD', prefix .. 'left:' .. ticket, 'NOMKSTREAM', '*', 'left', '')
end
