-- Says how each document's date stands among those of its near copies, and drops nothing. An order is known only if
-- all of them have a date from the same field. Needs `revision_date`, and `near_dedup` with `mode: mark`.
SELECT id, CASE
    WHEN copies = 1 THEN 'only'
    WHEN dated < copies OR first_field <> last_field THEN 'unknown'
    WHEN revision_date_end <= latest THEN 'earlier'
    WHEN sum(CASE WHEN revision_date_end > latest THEN 1 ELSE 0 END) OVER (PARTITION BY near_cluster) = 1 THEN 'latest'
    ELSE 'unknown'
END AS revision_order -- By its date among its near copies: latest, earlier or unknown. Without any: only.
FROM (
    SELECT id, near_cluster, revision_date_end,
        count(*) OVER alike AS copies, count(revision_date) OVER alike AS dated, max(revision_date) OVER alike AS latest,
        min(revision_date_field) OVER alike AS first_field, max(revision_date_field) OVER alike AS last_field
    FROM documents
    WHERE near_cluster IS NOT NULL
    WINDOW alike AS (PARTITION BY near_cluster)
)
