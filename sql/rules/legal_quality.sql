-- Drops only what is not text: scraps, and the output of a failed conversion. Citations, numbered clauses and repeated
-- formulas are normal here. Needs `text_signals`.
-- min_words: 5
-- min_alphabetic: 0.1
-- max_mean_word_length: 25
SELECT id, CASE
    WHEN word_count < :min_words THEN 'too_few_words'
    WHEN alphabetic_fraction < :min_alphabetic THEN 'too_few_alphabetic_words'
    WHEN mean_word_length > :max_mean_word_length THEN 'long_words'
END AS filter_reason
FROM documents
