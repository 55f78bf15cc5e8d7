"""The runtime of users' controllers, which reach the cluster only through the HTTP API."""
