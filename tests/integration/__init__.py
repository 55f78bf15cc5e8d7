"""Tests of one part on real Redis, NATS, processes, Docker or a browser, without a cluster."""
