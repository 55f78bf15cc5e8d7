"""The values of secrets and configs, and the services that use them."""
