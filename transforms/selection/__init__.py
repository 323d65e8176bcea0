"""Internal: what resembles a target or a benchmark."""
