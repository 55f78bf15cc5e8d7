"""The back end for agents without root: the Docker Engine's own networks."""
