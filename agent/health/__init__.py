"""Health checks, and the readiness that follows from them."""
