"""Internal: the checks that a run must pass before it publishes."""
