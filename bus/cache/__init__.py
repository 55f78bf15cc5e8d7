"""Each process's copy of the store, kept current from the log."""
