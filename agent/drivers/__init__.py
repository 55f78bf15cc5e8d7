"""The drivers that run a task's programs, as containers or as processes."""
