"""A browser, and an API for the dashboard in it."""
