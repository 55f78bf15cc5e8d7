"""Starting the runner's child processes, reading their output, and stopping them."""
