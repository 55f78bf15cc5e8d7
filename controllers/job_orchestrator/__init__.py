"""Takes each run from pending to its outcome."""
