"""Supervising the node's tasks, from assignment to removal."""
