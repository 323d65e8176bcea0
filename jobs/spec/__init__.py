"""Internal: a job as its file describes it."""
