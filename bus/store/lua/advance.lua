-- Appends an entry that changes nothing, in the name of ARGV[1].
append(era, ARGV[1], {})
return {'ok'}
