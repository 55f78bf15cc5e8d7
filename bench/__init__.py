"""Measurements of a real `covey dev` cluster. Run `python -m bench --help`."""
