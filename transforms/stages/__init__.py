"""Internal: one module for each built-in that a job names with `use:`."""
