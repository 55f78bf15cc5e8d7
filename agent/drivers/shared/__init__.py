"""What both drivers use. Apart from `logs`, it needs only the standard library."""
