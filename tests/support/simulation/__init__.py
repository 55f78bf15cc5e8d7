"""A simulated region: clock, store, controllers' processes and machines, with their checks."""
