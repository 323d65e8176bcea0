"""Internal: Arrow in, Arrow out. Nothing here knows a catalog or an engine."""
