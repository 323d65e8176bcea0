-- FineWeb's own rules, with the thresholds that datatrove has today. Needs `text_signals`.
-- min_punctuated_lines: 0.12
-- max_short_lines: 0.67
-- max_duplicate_line_chars: 0.01
-- max_newlines: 0.3
SELECT id, CASE
    WHEN word_count + punctuation_count = 0 THEN 'empty'
    WHEN punctuated_line_fraction < :min_punctuated_lines THEN 'too_few_punctuated_lines'
    WHEN short_line_fraction > :max_short_lines THEN 'short_lines'
    WHEN duplicate_nonblank_char_fraction > :max_duplicate_line_chars THEN 'duplicate_line_chars'
    WHEN newline_ratio > :max_newlines THEN 'list_like'
END AS filter_reason
FROM documents
