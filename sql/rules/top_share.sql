-- Keeps the best share of each group, rounded up. A document without a score comes last.
-- share: 0.1
-- score: quality_score
-- group: source
SELECT id, CASE
    WHEN :share < 0 OR :share > 1 THEN error('share is between 0 and 1: the top 10% is 0.1.')
    WHEN :score IS NULL THEN error('score is the name of a column.')
    WHEN place - 1 >= :share * total THEN 'below_top_share'
END AS filter_reason
FROM (
    SELECT id,
        row_number() OVER (
            PARTITION BY identifier(:group) ORDER BY nullif(CAST(identifier(:score) AS DOUBLE), 'nan'::DOUBLE) DESC
        ) AS place,
        count(*) OVER (PARTITION BY identifier(:group)) AS total
    FROM documents
)
