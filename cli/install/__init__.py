"""What `covey init` writes: certificates, credentials and configuration files."""
