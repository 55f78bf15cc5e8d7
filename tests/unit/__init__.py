"""Tests that need no server and start no long process. The folders mirror the source."""
