"""Internal: what every kind of stage shares, and the two kinds that users write: SQL rules and functions."""
