"""A real Docker Engine, and images that need no registry."""
