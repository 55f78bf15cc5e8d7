"""The store on Redis: commits, leases and the log."""
