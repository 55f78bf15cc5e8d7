"""Plumbing that every process uses, and that knows nothing of the store."""
