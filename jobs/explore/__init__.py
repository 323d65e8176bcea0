"""Questions about what a job did, and what a change to it would do. Nothing here writes to a corpus."""
