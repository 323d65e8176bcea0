# `fineweb` between FineWeb's published URL filter and its PII step. It needs the extra `fineweb`.
stages:
  - use: url_lists
    with: {fineweb: true}
  - use: url_filter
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
  - use: pii
    with: {kinds: [EMAIL_ADDRESS, IP_ADDRESS], private_ips: false}
