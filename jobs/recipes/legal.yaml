# Statutes, opinions and contracts, in any language. It needs the extra `pii`.
stages:
  - use: extract
  - use: revision_date
  - use: exact_dedup
    with: {prefer: revision_date DESC}
  # Revisions count as one document, or a much revised statute would be boilerplate.
  - use: near_dedup
    name: revisions
    with: {min_jaccard: 0.8, mode: mark}
  - use: line_dedup
    name: boilerplate
    with: {group: near_cluster, min_documents: 5, min_share: 0.1, min_words: 8, keep_first: false}
  - use: text_signals
  - use: legal_quality
  - use: near_dedup
    with: {min_jaccard: 0.8, prefer: revision_date DESC}
  - use: pii
