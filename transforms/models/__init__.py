"""Models that score, embed, judge and write. torch and its kin are imported only when a model is loaded."""
