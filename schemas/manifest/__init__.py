"""Manifests: their models and rules, the reader, and what follows from a spec alone."""
