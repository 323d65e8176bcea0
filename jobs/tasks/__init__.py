"""Internal: the work that an engine places. Tasks read and write files; they never see the catalog."""
