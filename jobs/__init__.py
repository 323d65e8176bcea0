"""Internal: job files, planning, running and exporting."""
