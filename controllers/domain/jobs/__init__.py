"""The rules of jobs and runs."""
