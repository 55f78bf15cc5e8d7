-- One page of a kind's objects, as log lines. Pages keep a large list from blocking Redis.
local kind = ARGV[1]
local page = redis.call('HSCAN', revisions_key(kind), ARGV[2], 'COUNT', 1000)
local lines = {}
for at = 1, #page[2], 2 do
  local line = {'c', kind, page[2][at], page[2][at + 1]}
  for index, part in ipairs(RULES.kinds[kind].parts) do
    line[4 + index] = redis.call('HGET', part_key(kind, part), line[3]) or ''
  end
  lines[#lines + 1] = table.concat(line, '\t')
end
return {'ok', page[1], lines}
