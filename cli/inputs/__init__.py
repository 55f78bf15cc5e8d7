"""From what `-f` and the flags beside it name, to manifests that are ready to send."""
