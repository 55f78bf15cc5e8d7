"""The deployment watcher: takes rollouts to their end, in this region and across regions."""
