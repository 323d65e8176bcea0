"""Internal: checks a job, binds its stages, and finds what can be reused. Nothing is written."""
