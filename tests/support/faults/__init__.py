"""Breaks commands at seeded points. `python tests/support/faults --help` says how to run it.

A trial breaks one of the `SCENARIOS` with one of the `FAULTS`, on a disk or in S3. Then every published version must be
as it was, and the same command must finish and give what it gives undisturbed. What it erased must be in no stored
file, even after a later run, and it may pay again only for work that was under way.
"""
