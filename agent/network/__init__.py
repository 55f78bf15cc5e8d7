"""The node's part of the network: names, balancing, isolation and ports."""
