"""The node itself: its identity, capacity, disk, ports and volumes."""
