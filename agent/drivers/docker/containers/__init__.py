"""Creating and starting containers, and tracking their state."""
