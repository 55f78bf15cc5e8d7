-- Drops the log's entries before the position ARGV[1]-ARGV[2], but none after a bookmark.
local keep_era, keep_sequence = tonumber(ARGV[1]), tonumber(ARGV[2])
for _, bookmark in ipairs(call('HVALS', 'covey:bookmarks')) do
  local mark = split(bookmark, '-')
  local mark_era, mark_sequence = tonumber(mark[1]), tonumber(mark[2])
  if mark_era < keep_era or (mark_era == keep_era and mark_sequence < keep_sequence) then
    keep_era, keep_sequence = mark_era, mark_sequence
  end
end
return {'ok', call('XTRIM', LOG, 'MINID', int(keep_era) .. '-' .. int(keep_sequence))}
