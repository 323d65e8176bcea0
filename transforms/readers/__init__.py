"""Internal: source files to records, and records to fields."""
