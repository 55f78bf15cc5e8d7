"""A Kubernetes API server, and values for the chart."""
