"""The relay: turns the store's log into the public event feed."""
