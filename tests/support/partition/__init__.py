"""Nodes behind a network link that a test can cut."""
