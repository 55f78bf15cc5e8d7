"""What an apply would do, found by running the controllers' own decisions on a copy of the view."""
