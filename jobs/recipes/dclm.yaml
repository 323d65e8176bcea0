# After DCLM-Baseline: English, Gopher's rules, deduplication on 13-grams, and then their fastText classifier.
stages:
  - use: extract
  - use: language
  - use: english
  - use: text_signals
  - use: gopher_quality
  - use: gopher_repetition
  - use: exact_dedup
  - use: near_dedup
    with: {ngram: 13, threshold: 0.8}
  - use: fasttext
    name: dclm
    with: {model: mlfoundations/fasttext-oh-eli5, label: hq}
  - use: dclm_quality
