"""The API in the test's process, on real Redis and NATS."""
