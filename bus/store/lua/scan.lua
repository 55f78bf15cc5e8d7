-- One page of a kind's objects, as log lines. Pages keep a large list from blocking Redis.
local kind = ARGV[1]
local page = call('HSCAN', RULES.kinds[kind].revisions_key, ARGV[2], 'COUNT', 1000)
local lines = {}
for at = 1, #page[2], 2 do
  local line = {'c', kind, page[2][at], page[2][at + 1]}
  for index = 1, #RULES.kinds[kind].parts do
    line[4 + index] = call('HGET', RULES.kinds[kind].part_keys[index], line[3]) or ''
  end
  lines[#lines + 1] = table.concat(line, '\t')
end
return {'ok', page[1], lines}
