"""Stopping containers on time, even when the agent is dead or frozen."""
