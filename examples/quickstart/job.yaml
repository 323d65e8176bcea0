# The fineweb recipe on a dozen made-up pages, with a lookup, a Python stage and a rule of its own.
corpus: example
sources:
  - name: pages
    path: data
    columns: {crawled: CAST(crawled AS DATE)}
    license: Apache-2.0
lookups: {takedowns: takedowns.csv}
stages:
  - name: takedown
    drop: url IN (SELECT url FROM takedowns)
  - use: language
  - use: english
  - use: text_signals
  - use: gopher_repetition
  - use: gopher_quality
  - use: c4_clean
    with: {end_punctuation: false}
  - use: text_signals
    name: cleaned_signals
  - use: c4_quality
  - use: fineweb_quality
  - use: exact_dedup
    with: {prefer: crawled}
  - use: near_dedup
    with: {prefer: crawled}
  - python: stages.py:count_quantities
  - sql: reading_level.sql
