# After FineWeb 2: language and script, a least score, deduplication within each language, and each language's own limits.
lookups:
  languages: languages.csv
stages:
  - use: extract
  - use: normalize # Or a garbled copy could be kept in the place of a clean one.
    name: repair
    with: {form: none, controls: false, line_ends: false, join_lines: never}
  - use: language_and_script
    name: language
  - use: sure_language
  - use: exact_dedup
    with: {by: [language, script]}
  - use: near_dedup
    with:
      by: [language, script]
      digits: false
      prefer: contains(text, chr(65533)) # A copy that has lost characters to a wrong encoding comes last.
  - use: text_signals
    with: {compose: true}
  - use: stop_words
  - use: language_quality
