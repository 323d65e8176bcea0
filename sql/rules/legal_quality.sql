-- Drops only what is not text: a document without a word or a letter, and encoded data. "Affirmed." is a whole
-- judgment, and a schedule may be nearly all figures. Needs `text_signals`.
-- min_words: 1
-- min_alphabetic: 0
-- max_mean_word_length: 25
SELECT id, CASE
    WHEN word_count < :min_words THEN 'too_few_words'
    WHEN alphabetic_fraction = 0 OR alphabetic_fraction < :min_alphabetic THEN 'too_few_alphabetic_words'
    -- A picture pasted into a judgment makes long words too, and so do links and a script without spaces.
    WHEN mean_word_length > :max_mean_word_length
        AND NOT regexp_matches(text, '[A-Za-z] [A-Za-z]+[ .]|[^\t\n\r -~]|https?://|www\.') THEN 'long_words'
END AS filter_reason
FROM documents
