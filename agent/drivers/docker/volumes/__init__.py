"""Preparing what a container mounts."""
