"""The agent: it joins a node to the cluster, and runs the tasks that are assigned to it."""
