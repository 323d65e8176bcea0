-- Takes a date from the first of these metadata fields that holds one: an ISO 8601 date or time, a year and month, a
-- year, YYYYMMDD, or a date with the month's name.
-- fields: [revised, revision_date, last_modified, modified, updated, updated_at, effective_date, date, date_filed, decision_date, decided, published, publication_date, created, created_at, timestamp, year]
SELECT id, list_filter(list_transform(
    list_transform(:fields, lambda field: trim(json_extract_string(metadata, '/' || replace(field, '.', '/')))),
    lambda value: coalesce(
        CASE WHEN regexp_matches(value, '^\d{4}[-/]') THEN CAST(TRY_CAST(value AS TIMESTAMPTZ) AS TIMESTAMP) END,
        CASE WHEN regexp_matches(value, '\d{4}') THEN try_strptime(
            value, ['%Y', '%Y-%m', '%Y%m%d', '%B %d, %Y', '%b %d, %Y', '%b. %d, %Y', '%d %B %Y', '%d %b %Y']
        ) END
    )
), lambda moment: moment IS NOT NULL)[1] AS revision_date -- When the document was made or last revised, in UTC.
FROM documents
