"""Machines and whole clusters in namespaces, for tests of the network."""
