"""Following the event feed, and keeping a list current from it."""
