"""The stored objects, and the registry of their kinds."""
