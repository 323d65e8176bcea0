# The filters of Gopher's MassiveWeb, then its deduplication: 13-grams, at a Jaccard similarity of 0.8.
stages:
  - use: extract
  - use: language
  - use: english
  - use: text_signals
  - use: gopher_quality
  - use: gopher_repetition
  - use: exact_dedup
  - use: near_dedup
    with: {ngram: 13, bands: 20, rows: 6, min_jaccard: 0.8}
