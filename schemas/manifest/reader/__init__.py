"""From what users write to checked manifests, or to every problem with it at once."""
