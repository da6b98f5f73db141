-- Arguments: a lease, then tickets. One that has lapsed stays lapsed.
redis.set_repl(redis.REPL_NONE)
for i = 3, #ARGV do
  redis.call('PEXPIRE', prefix .. 'turn:' .. ARGV[i], ARGV[2])
end
