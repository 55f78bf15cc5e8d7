"""What routes read: objects, lists, history, the event feed, and output on nodes."""
