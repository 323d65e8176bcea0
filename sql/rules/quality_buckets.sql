-- Ranks each group's documents by up to three scores, and cuts them into buckets from 1, the worst, up to `buckets`.
-- Equal scores share the middle of their places. Several scores count by the mean, max or min of their percentiles.
-- score: quality_score
-- second_score: null
-- third_score: null
-- combine: mean
-- group: source
-- buckets: 20
WITH scores AS (
    -- Adding 0 makes one value of 0 and -0.
    SELECT id, identifier(:group) AS peers,
        nullif(CAST(identifier(:score) AS DOUBLE), 'nan'::DOUBLE) + 0 AS a,
        nullif(CAST(identifier(:second_score) AS DOUBLE), 'nan'::DOUBLE) + 0 AS b,
        nullif(CAST(identifier(:third_score) AS DOUBLE), 'nan'::DOUBLE) + 0 AS c
    FROM documents
), percentiles AS (
    SELECT id, peers,
        CASE WHEN a IS NOT NULL THEN
            (2 * rank() OVER (PARTITION BY peers ORDER BY a) - 2 + count(*) OVER (PARTITION BY peers, a))
            / (2 * count(a) OVER (PARTITION BY peers))
        END AS by_a,
        CASE WHEN b IS NOT NULL THEN
            (2 * rank() OVER (PARTITION BY peers ORDER BY b) - 2 + count(*) OVER (PARTITION BY peers, b))
            / (2 * count(b) OVER (PARTITION BY peers))
        END AS by_b,
        CASE WHEN c IS NOT NULL THEN
            (2 * rank() OVER (PARTITION BY peers ORDER BY c) - 2 + count(*) OVER (PARTITION BY peers, c))
            / (2 * count(c) OVER (PARTITION BY peers))
        END AS by_c
    FROM scores
), combined AS (
    -- Rounded, or the last digit of a sum would part documents that are tied.
    SELECT id, peers, round(CASE :combine
        WHEN 'max' THEN greatest(by_a, by_b, by_c)
        WHEN 'min' THEN least(by_a, by_b, by_c)
        ELSE (coalesce(by_a, 0) + coalesce(by_b, 0) + coalesce(by_c, 0)) / nullif(
            CAST(by_a IS NOT NULL AS INT) + CAST(by_b IS NOT NULL AS INT) + CAST(by_c IS NOT NULL AS INT), 0
        )
    END, 12) AS merit
    FROM percentiles
), places AS (
    -- Ranked again, since few documents are best or worst by every score, and the buckets should be even.
    SELECT id,
        CASE WHEN merit IS NOT NULL THEN
            2 * rank() OVER (PARTITION BY peers ORDER BY merit) - 2 + count(*) OVER (PARTITION BY peers, merit)
        END AS half_places,
        2 * count(merit) OVER (PARTITION BY peers) AS halves
    FROM combined
)
SELECT id,
    half_places / nullif(halves, 0) AS quality_percentile, -- The share of its group that is worse, with half of its equals.
    CASE
        WHEN :score IS NULL THEN error('score is the name of a column.')
        WHEN :combine IS NULL OR :combine NOT IN ('mean', 'max', 'min') THEN error('combine is mean, max or min.')
        WHEN :buckets < 1 OR :buckets % 1 <> 0 THEN error('buckets is a whole number, 1 or more.')
        ELSE 1 + half_places * CAST(:buckets AS BIGINT) // nullif(halves, 0)
    END AS quality_bucket -- Its bucket within its group, from 1 for the worst.
FROM places
