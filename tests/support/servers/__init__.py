"""Real Redis and NATS, single or replicated."""
