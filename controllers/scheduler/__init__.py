"""The scheduler: finds a node for each wanted task that has none, or says why no node fits."""
