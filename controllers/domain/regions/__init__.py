"""Rollouts across regions, and joining regions."""
