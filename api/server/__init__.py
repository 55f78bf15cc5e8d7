"""The HTTP plumbing: listening, limits, request bodies, responses and errors."""
