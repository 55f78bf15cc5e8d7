"""The gate, which holds a container's program until the container is on the mesh."""
