"""Slots' named volumes: making, deleting and recovering them."""
