"""Tests that drive a whole cluster, as a user would."""
