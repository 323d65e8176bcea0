"""Internal: what a stage implements, and what it is given."""
