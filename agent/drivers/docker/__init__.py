"""The Docker driver, which runs programs as containers."""
