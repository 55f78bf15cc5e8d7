"""The allocator: a subnet for each node on the mesh, and an address for each service."""
