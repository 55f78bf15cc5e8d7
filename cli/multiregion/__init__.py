"""Following and steering a rollout across regions."""
