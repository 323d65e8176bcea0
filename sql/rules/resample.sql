-- Draws a share of the documents without replacement, each with odds of e to its weight. Those without one go.
-- With no noise, it takes the heaviest. Needs `dsir` or `cluster_weights`.
-- share: 0.1
-- score: importance
-- noise: 1
-- seed: 0
SELECT id, CASE
    WHEN :share < 0 OR :share > 1 THEN error('share is between 0 and 1: a tenth is 0.1.')
    WHEN :score IS NULL THEN error('score is the name of a column.')
    WHEN :noise < 0 THEN error('noise is 0 or more.')
    WHEN draw IS NULL OR place - 1 >= :share * total THEN 'not_drawn'
END AS filter_reason
FROM (
    SELECT id, draw, row_number() OVER (ORDER BY draw DESC) AS place, count(*) OVER () AS total
    FROM (
        SELECT id, identifier(:score) - :noise * ln(-ln(greatest(hash_fraction(id, :seed), 1e-16))) AS draw FROM documents
    )
)
