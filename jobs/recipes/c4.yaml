# C4's page and line rules, then its deduplication of lines. Give a list of bad words with
# --set "word_lists.lists={bad_word: FILE}".
stages:
  - use: extract
  - use: url_dedup
  - use: c4_clean
  - use: word_lists
    with: {lists: {bad_word: []}}
  - name: bad_words
    drop: bad_word_matches > 0
  - use: language
  - use: english
  - use: line_dedup
  - use: text_signals
  - use: c4_quality
