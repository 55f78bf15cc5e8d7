"""The store on Redis and the messages on NATS. No other package talks to either."""
