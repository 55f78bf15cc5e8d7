"""The runner: a small process that is the parent of all process tasks, and outlives the agent."""
