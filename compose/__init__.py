"""Reads Compose and Swarm stack files, and turns them into ordinary manifests."""
