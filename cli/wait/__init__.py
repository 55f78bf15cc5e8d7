"""Waiting for the outcome of a change: one loop, and a pure check for each kind of wait."""
