-- Runs at the top of every script: refuses a newer format, and begins an era when one is due.
-- `FORMAT`, `LOG_CAP` and `RULES` are defined above this text by store/client.py.
local HEAD, LOG, LEASES, PRIVATE = 'covey:head', 'covey:log', 'covey:leases', 'covey:private'

local function int(number) return string.format('%d', number) end

local find, sub, call = string.find, string.sub, redis.call
local function split(text, separator)
  local fields, count, from = {nil, nil, nil, nil}, 0, 1
  while true do
    local at = find(text, separator, from, true)
    count = count + 1
    fields[count] = sub(text, from, at and at - 1)
    if not at then return fields end
    from = at + 1
  end
end

local time = call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now_ms = math.floor(now_us / 1000)

local head = call('HMGET', HEAD, 'format', 'era', 'sequence', 'replid')
if head[1] and tonumber(head[1]) > FORMAT then return {'format', head[1]} end
local era, sequence = head[2] or '0', tonumber(head[3] or 0)

-- This build's first entry raises the store's format, unless it names another. So an older build
-- is locked out before it can see what this one writes, and not by one that only reads.
local function append(previous_era, writer, lines, format)
  sequence = sequence + 1
  local header = table.concat({era, int(sequence), previous_era, writer, int(now_ms)}, '\t')
  local entry = header .. '\n' .. table.concat(lines, '\n')
  call('XADD', LOG, 'MAXLEN', '~', LOG_CAP, era .. '-' .. int(sequence), 'entry', entry)
  call('HSET', HEAD, 'sequence', int(sequence), 'format', format or FORMAT)
  return entry
end

-- A restart or failover changes the replication id, and may have lost commits and revived leases.
local replication = call('INFO', 'replication')
local replid = string.match(replication, 'master_replid:(%x+)')
if head[4] ~= replid then
  local previous_era = era
  era = int(math.max(tonumber(era) + 1, now_ms))
  call('HSET', HEAD, 'era', era, 'replid', replid)
  call('DEL', LEASES)
  -- A promoted replica keeps its master's id as a second one. Like a backup, it may lack whole
  -- nodes, so it is marked as a restore is. A restart from the append-only file loses nothing,
  -- but one from a snapshot may.
  if head[4] and (find(replication, 'master_replid2:0*[1-9a-f]')
      or find(call('INFO', 'persistence'), 'aof_enabled:0')) then
    call('HSET', PRIVATE, 'cluster/restored-at', era)
  end
  append(previous_era, 'store', {}, head[1])
end

-- A lease is stored as: token, expiry in ms, and 1 once its holder has caught up on its work.
local function live_lease(stored)
  local lease = stored and split(stored, '\t')
  return lease and tonumber(lease[2]) > now_ms and lease or nil
end
