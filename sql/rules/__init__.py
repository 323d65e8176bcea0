"""Internal: the SQL rules that a job names with `use:`."""
