"""Nomad, doing the same work."""
