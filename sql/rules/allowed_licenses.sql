-- Keeps the documents whose `license` is allowed. An entry without a version allows every version.
-- An SPDX expression needs all the sides of an AND, and one side of an OR. With both and brackets, it needs every name.
-- allowed: [CC0, CC-PDM, CC-BY, MIT, Apache-2.0, BSD-2-Clause, BSD-3-Clause, ISC, Unlicense, public-domain]
-- keep_unknown: false
WITH spelled AS (
    SELECT id,
        regexp_replace(lower(trim(license)), '\s+with\s+[^\s)]+', '', 'g') AS expression,
        list_transform(:allowed, lambda name: regexp_replace(lower(trim(name)), '[\s_]+', '-', 'g')) AS allowed
    FROM documents
), options AS (
    SELECT id, expression, allowed, regexp_split_to_array(
        CASE WHEN expression LIKE '%(%' AND expression LIKE '% and %' THEN replace(expression, ' or ', ' and ')
        ELSE expression END, '\s+or\s+'
    ) AS choices
    FROM spelled
)
SELECT id, CASE
    WHEN coalesce(expression, '') = '' THEN CASE WHEN NOT :keep_unknown THEN 'unknown_license' END
    WHEN len(list_filter(choices, lambda choice: len(list_filter(
        list_transform(regexp_split_to_array(choice, '\s+and\s+'), lambda name:
            regexp_replace(trim(name, '() '), '[\s_]+', '-', 'g')),
        lambda name: NOT list_has_any(allowed,
            [name, regexp_replace(name, '-[0-9][0-9.]*(\+|-only|-or-later)?$', '', 'g')])
    )) = 0)) = 0 THEN 'license_not_allowed'
END AS filter_reason
FROM options
