"""The agent's session with the dispatcher."""
