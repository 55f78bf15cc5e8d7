-- Lua has no rollback, so every check comes before the first write. wire.py has the line formats.
local id, writer, token, expected_era, guard_lines, write_lines = unpack(ARGV, 1, 6)
local CLAIMS, OUTCOME, OUTCOME_MS = 'covey:claims', 'covey:outcome:' .. id, 120000

local NONE = {}
local function each(text, separator) return ipairs(text ~= '' and split(text, separator) or NONE) end

-- Objects that were written together share one list, so nothing may change it.
local lists = {}
local function list_of(text)
  local list = lists[text] or split(text, ' ')
  lists[text] = list
  return list
end

local function revisions_of(rules, key)
  local known = rules.known or {}
  rules.known = known
  known[key] = known[key] or list_of(call('HGET', rules.revisions_key, key) or rules.absent)
  return known[key]
end

local landed = call('GET', OUTCOME)
if landed then return {'repeat', landed} end

if not RULES.leaseless[writer] then
  local lease = live_lease(call('HGET', LEASES, writer))
  if not lease or lease[1] ~= token then return {'lease'} end
end
-- The API, writing for the holder of a user's lease. lease.lua has the key's format.
local user_lease, user_holder = string.match(token, '^(%S+/%S+) (%S+)$')
if user_lease and call('GET', 'covey:lease:' .. user_lease) ~= era .. ' ' .. user_holder then
  return {'lease'}
end
if expected_era ~= era then return {'era'} end

for kind, key, index, expected in string.gmatch(guard_lines, '(%w+)\t([^\t]*)\t(%d+)\t(%d+)') do
  local revisions = revisions_of(RULES.kinds[kind], key)
  if revisions[1] == '0' or revisions[tonumber(index)] ~= expected then
    return {'conflict', kind, key, RULES.kinds[kind].parts[tonumber(index)]}
  end
end

local FIRST_PART = 6
local writes, holders = {}, {}
for n, line in each(write_lines, '\n') do
  local fields = split(line, '\t')
  local op, kind, key = fields[1], fields[2], fields[3]
  local rules = RULES.kinds[kind]
  local revisions, expected = revisions_of(rules, key), list_of(fields[4])
  if op == 'd' and not rules.delete[writer] then return {'owner', kind, key, 'deletion'} end
  local owners = rules.update
  if op == 'c' then
    owners = rules.create
  elseif rules.handover and revisions[rules.handover] ~= '0' then
    owners = rules.update_after
  end
  for index, part in ipairs(rules.parts) do
    local written = fields[FIRST_PART + index] ~= ''
    if written and not (owners[part] and owners[part][writer]) then
      -- Losing a race to the handover is a stale view, not a write by the wrong owner.
      local raced = op == 'u' and rules.handover
        and expected[rules.handover] ~= revisions[rules.handover]
      return {raced and 'conflict' or 'owner', kind, key, part}
    end
    -- The first part is the identity: it tells a recreated object from the one that was read.
    if (written or index == 1 or op == 'd') and expected[index] ~= revisions[index] then
      return {'conflict', kind, key, part}
    end
  end
  for _, claim in each(fields[6], '|') do
    if call('HGET', CLAIMS, claim) == key then holders[claim] = false end
  end
  writes[n] = {fields, revisions}
end

-- After all the releases, so that a claim can pass from one object to another in one commit.
for _, write in ipairs(writes) do
  local fields = write[1]
  for _, claim in each(fields[5], '|') do
    local holder = holders[claim]
    if holder == nil then holder = call('HGET', CLAIMS, claim) end
    -- A new object holds nothing, so a holder with its key is of another kind.
    if holder and (holder ~= fields[3] or fields[1] == 'c') then
      return {'claim', fields[2], fields[3], claim, holder}
    end
    holders[claim] = fields[3]
  end
end

-- One command per hash rather than per field: a call costs far more than a field.
local batches = {}
local function put(hash, key, value)
  local batch = batches[hash]
  if not batch then
    batch = {}
    batches[hash] = batch
  end
  local size = #batch
  batch[size + 1], batch[size + 2] = key, value
end

local revision, lines, line, now_at = int(sequence + 1), {}, {}, {}
for n, write in ipairs(writes) do
  local fields, revisions = write[1], write[2]
  local op, kind, key = fields[1], fields[2], fields[3]
  local rules = RULES.kinds[kind]
  local count = #rules.parts
  line[1], line[2], line[3] = op, kind, key
  for index = 1, count do
    local value = fields[FIRST_PART + index]
    now_at[index] = value ~= '' and revision or revisions[index]
    if value ~= '' then
      put(rules.part_keys[index], key, value)
    elseif revisions[index] ~= '0' then
      value = call('HGET', rules.part_keys[index], key)
      if op == 'd' then call('HDEL', rules.part_keys[index], key) end
    end
    line[4 + index] = value
  end
  line[4] = table.concat(now_at, ' ', 1, count)
  if op == 'd' then call('HDEL', rules.revisions_key, key) else put(rules.revisions_key, key, line[4]) end
  lines[n] = table.concat(line, '\t', 1, 4 + count)
end
for hash, batch in pairs(batches) do
  -- `unpack` fails at about 8,000 values.
  for from = 1, #batch, 4000 do
    call('HSET', hash, unpack(batch, from, math.min(from + 3999, #batch)))
  end
end
for claim, holder in pairs(holders) do
  if holder then call('HSET', CLAIMS, claim, holder) else call('HDEL', CLAIMS, claim) end
end
for index = 7, #ARGV, 2 do
  if ARGV[index + 1] == '' then
    call('HDEL', PRIVATE, ARGV[index])
  else
    call('HSET', PRIVATE, ARGV[index], ARGV[index + 1])
  end
end

local entry = append(era, writer, lines)
call('SET', OUTCOME, era .. '-' .. revision, 'PX', OUTCOME_MS)
return {'ok', entry}
