"""The public event feed, in JetStream."""
