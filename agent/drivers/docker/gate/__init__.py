"""The gate, which holds a container's program until the container has its network."""
