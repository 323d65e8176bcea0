"""Internal: training, tuning and fetching models."""
