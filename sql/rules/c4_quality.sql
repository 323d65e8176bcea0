-- C4's page rules. They judge the lines that survive, so run `c4_clean` and then `text_signals` first.
-- max_lorem_ipsums: 0
-- max_curly_brackets: 0
-- min_sentences: 5
SELECT id, CASE
    WHEN lorem_ipsum_count > :max_lorem_ipsums THEN 'lorem_ipsum'
    WHEN curly_bracket_count > :max_curly_brackets THEN 'curly_bracket'
    WHEN sentence_count < :min_sentences THEN 'too_few_sentences'
END AS filter_reason
FROM documents
