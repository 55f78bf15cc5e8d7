"""Following a run as if its program were a command of this shell."""
