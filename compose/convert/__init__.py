"""Turns a loaded Compose project into manifests."""
