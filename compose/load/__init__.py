"""Reads Compose files as the Compose specification says. It knows nothing of manifests."""
