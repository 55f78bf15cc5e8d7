"""Checking, planning and storing manifests."""
