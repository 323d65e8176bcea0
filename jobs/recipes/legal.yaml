# Statutes, opinions and contracts, in any language. It needs the extra `pii`.
stages:
  - use: extract
    with: {content: all}
  - use: boilerplate
  - use: revision_date
  - use: text_signals
  - use: legal_quality
  - use: exact_dedup
    with: {ignore_spacing: true, prefer: revision_date DESC}
  # One word can turn a judgment, and one name makes another lease, so near copies are only marked.
  - use: near_dedup
    with: {mode: mark, bands: 28, rows: 4, min_jaccard: 0.7, prefer: revision_date DESC}
  - use: revision_order
  - use: pii
