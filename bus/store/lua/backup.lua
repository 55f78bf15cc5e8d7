-- The whole side hash, with the position that it belongs to. The log says nothing of its changes.
return {'ok', era, sequence, call('HGETALL', PRIVATE)}
