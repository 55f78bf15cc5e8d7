"""Writers and readers of a real store and event stream."""
