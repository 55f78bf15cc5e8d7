-- The head, the clock, and up to ARGV[2] log entries after the position ARGV[1].
local entries = {}
if ARGV[2] ~= '0' then
  for n, item in ipairs(call('XRANGE', LOG, '(' .. ARGV[1], '+', 'COUNT', ARGV[2])) do
    entries[n] = item[2][2]
  end
end
return {'ok', era, sequence, int(now_us), entries}
