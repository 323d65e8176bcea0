-- FineWeb's URL rules, in datatrove's order. A document without a URL stays. Needs `url_lists`.
-- max_words: 0
-- max_soft_words: 1
SELECT id, CASE
    WHEN listed_domain IS NOT NULL THEN 'blocked_domain'
    WHEN is_listed_url THEN 'blocked_url'
    WHEN listed_url_words > :max_words THEN 'blocked_url_word'
    WHEN soft_url_words > :max_soft_words THEN 'soft_url_words'
    WHEN has_listed_url_fragment THEN 'blocked_url_fragment'
END AS filter_reason
FROM documents
