"""Ways to run the `covey` command."""
