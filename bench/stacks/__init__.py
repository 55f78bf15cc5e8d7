"""A Compose file under Covey, Docker Compose and Docker Swarm."""
