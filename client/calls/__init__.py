"""The client's methods, by subject."""
