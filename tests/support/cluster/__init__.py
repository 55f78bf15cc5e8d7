"""Whole clusters of real processes, and services to run on them."""
