"""Named volumes: making, deleting and recovering them."""
