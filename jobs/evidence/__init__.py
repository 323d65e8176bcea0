"""The results of ablations, as they are stored, worded and shown to others."""
