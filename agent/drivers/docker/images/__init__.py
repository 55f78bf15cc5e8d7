"""Pulling images, deciding who may use them, and reading their files."""
