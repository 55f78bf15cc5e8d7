-- Saves a reader's place. It works in a full Redis too, which trimming the log may relieve.
call('HSET', 'covey:bookmarks', ARGV[1], ARGV[2])
call('HSET', 'covey:bookmark-notes', ARGV[1], ARGV[3])
return {'ok'}
