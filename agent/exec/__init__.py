"""The commands that users run in tasks with `covey exec`, and interactive runs."""
