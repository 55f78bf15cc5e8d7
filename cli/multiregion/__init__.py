"""What the commands do differently for a service that runs in several regions."""
