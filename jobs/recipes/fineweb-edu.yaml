# FineWeb, and then only the pages that FineWeb-Edu's classifier grades 3 or more. It needs the extra `models`.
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
  - use: fineweb_edu
  - use: educational
