"""Internal: turns a plan into tasks, commits their files, and publishes."""
