"""Starting, pausing and rolling back a service's deployments."""
