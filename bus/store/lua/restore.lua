-- Puts staged hashes in the place of the store's own. Every check comes before the first write.
-- After the named arguments come pairs: a hash's key, and how many fields were staged for it.
local staging, services, jobs, checksum, saved_era, saved_sequence, restored_at = unpack(ARGV, 1, 7)
local FIRST_PAIR = 8

local found = {call('HLEN', services), call('HLEN', jobs)}
if found[1] + found[2] > 0 then return {'occupied', found, call('HGET', HEAD, 'restored') or ''} end
for at = FIRST_PAIR, #ARGV, 2 do
  if call('HLEN', staging .. ARGV[at]) ~= tonumber(ARGV[at + 1]) then return {'incomplete'} end
end

for at = FIRST_PAIR, #ARGV, 2 do
  call('UNLINK', ARGV[at])
  if ARGV[at + 1] ~= '0' then
    call('RENAME', staging .. ARGV[at], ARGV[at])
    call('PERSIST', ARGV[at])
  end
end
call('UNLINK', LOG, LEASES)
era = int(math.max(tonumber(era) + 1, tonumber(saved_era) + 1, now_ms))
sequence = math.max(sequence, tonumber(saved_sequence))
call('HSET', HEAD, 'era', era, 'restored', checksum)
call('HSET', PRIVATE, restored_at, int(now_ms))
-- It follows no position that there has ever been, so caches relist and the feed starts over.
append('0', 'restore', {})
return {'ok', era, sequence}
