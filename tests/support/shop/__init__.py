"""examples/shop, on Engines in namespaces, where its files need no change."""
