"""Finding the Docker Engine, and calling its API."""
