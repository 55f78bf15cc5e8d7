"""Traefik's configuration, from endpoints' tags."""
