local action, name, token, length_ms, settled = unpack(ARGV)

if action == 'list' then
  local stored, leaders = call('HGETALL', LEASES), {}
  for at = 1, #stored, 2 do
    local lease = live_lease(stored[at + 1])
    if lease and lease[3] == '1' then leaders[#leaders + 1] = stored[at] end
  end
  return {'ok', leaders}
end

-- A user's lease is NAMESPACE/NAME. It has a key of its own, so it never counts as a built-in
-- controller's and goes away by itself. The era in its value voids it as a new era does the others.
if find(name, '/', 1, true) then
  local key, holder = 'covey:lease:' .. name, era .. ' ' .. token
  local stored = call('GET', key)
  local mine, free = stored == holder, not stored or split(stored, ' ')[1] ~= era
  if action == 'check' then return {'ok', mine and 1 or 0} end
  if action == 'release' then
    if mine then call('DEL', key) end
    return {'ok', 1}
  end
  if not (mine or (action == 'acquire' and free)) then return {'ok', 0} end
  call('SET', key, holder, 'PX', length_ms)
  return {'ok', 1}
end

local lease = live_lease(call('HGET', LEASES, name))
local mine = lease and lease[1] == token
if action == 'check' then return {'ok', mine and 1 or 0} end
if action == 'release' then
  if mine then call('HDEL', LEASES, name) end
  return {'ok', 1}
end
-- A lease that ran out is never renewed: another may have led in between.
if not (mine or (action == 'acquire' and not lease)) then return {'ok', 0} end
call('HSET', LEASES, name, table.concat({token, int(now_ms + length_ms), settled}, '\t'))
return {'ok', 1}
