"""What two or more test files share: helpers, and the fixtures that a conftest.py names."""
