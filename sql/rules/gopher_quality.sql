-- Gopher's quality rules (arXiv 2112.11446), in datatrove's order. Needs `text_signals`.
-- min_words: 50
-- max_words: 100000
-- min_mean_word_length: 3
-- max_mean_word_length: 10
-- max_hashes: 0.1
-- max_ellipses: 0.1
-- max_bullet_lines: 0.9
-- max_ellipsis_lines: 0.3
-- min_alphabetic: 0.8
-- min_stop_words: 2
SELECT id, CASE
    WHEN word_count < :min_words THEN 'too_few_words'
    WHEN word_count > :max_words THEN 'too_many_words'
    WHEN mean_word_length < :min_mean_word_length THEN 'short_words'
    WHEN mean_word_length > :max_mean_word_length THEN 'long_words'
    WHEN hash_ratio > :max_hashes THEN 'hashes'
    WHEN ellipsis_ratio > :max_ellipses THEN 'ellipses'
    WHEN bullet_line_fraction > :max_bullet_lines THEN 'bullet_lines'
    WHEN ellipsis_line_fraction > :max_ellipsis_lines THEN 'ellipsis_lines'
    WHEN alphabetic_fraction < :min_alphabetic THEN 'too_few_alphabetic_words'
    WHEN distinct_stop_words < :min_stop_words THEN 'too_few_stop_words'
END AS filter_reason
FROM documents
