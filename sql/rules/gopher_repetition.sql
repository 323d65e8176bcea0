-- Gopher's repetition limits (arXiv 2112.11446, table A1), in datatrove's order. Needs `text_signals`.
-- max_duplicate_paragraphs: 0.3
-- max_duplicate_paragraph_chars: 0.2
-- max_duplicate_lines: 0.3
-- max_duplicate_line_chars: 0.2
-- max_top_2gram: 0.2
-- max_top_3gram: 0.18
-- max_top_4gram: 0.16
-- max_duplicate_5grams: 0.15
-- max_duplicate_6grams: 0.14
-- max_duplicate_7grams: 0.13
-- max_duplicate_8grams: 0.12
-- max_duplicate_9grams: 0.11
-- max_duplicate_10grams: 0.1
SELECT id, CASE
    WHEN char_count = 0 THEN 'empty'
    WHEN duplicate_paragraph_fraction > :max_duplicate_paragraphs THEN 'duplicate_paragraphs'
    WHEN duplicate_paragraph_char_fraction > :max_duplicate_paragraph_chars THEN 'duplicate_paragraph_chars'
    WHEN duplicate_line_fraction > :max_duplicate_lines THEN 'duplicate_lines'
    WHEN duplicate_line_char_fraction > :max_duplicate_line_chars THEN 'duplicate_line_chars'
    WHEN top_2gram_char_fraction > :max_top_2gram THEN 'top_2gram'
    WHEN top_3gram_char_fraction > :max_top_3gram THEN 'top_3gram'
    WHEN top_4gram_char_fraction > :max_top_4gram THEN 'top_4gram'
    WHEN duplicate_5gram_char_fraction > :max_duplicate_5grams THEN 'duplicate_5grams'
    WHEN duplicate_6gram_char_fraction > :max_duplicate_6grams THEN 'duplicate_6grams'
    WHEN duplicate_7gram_char_fraction > :max_duplicate_7grams THEN 'duplicate_7grams'
    WHEN duplicate_8gram_char_fraction > :max_duplicate_8grams THEN 'duplicate_8grams'
    WHEN duplicate_9gram_char_fraction > :max_duplicate_9grams THEN 'duplicate_9grams'
    WHEN duplicate_10gram_char_fraction > :max_duplicate_10grams THEN 'duplicate_10grams'
END AS filter_reason
FROM documents
