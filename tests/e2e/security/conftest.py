from tests.support.security.fixtures import install, shell

__all__ = ["install", "shell"]
