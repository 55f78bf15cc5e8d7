"""Stores to back up and restore, and one that the first release wrote."""
