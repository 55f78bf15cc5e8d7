"""The process driver, which runs programs directly on the node through the runner."""
