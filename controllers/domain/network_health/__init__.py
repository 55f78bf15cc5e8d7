"""Whether the network works: what the store says of it, and what a test of it means."""
