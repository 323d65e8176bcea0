# FineWeb's extraction and text filters in datatrove's order, then deduplication. The thresholds are in the rules' .sql files.
stages:
  - use: extract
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
  - use: near_dedup
    with: {digits: false}
