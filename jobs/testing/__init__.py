"""Internal: users' unit tests of stages."""
