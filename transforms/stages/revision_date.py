"""Takes a date from the first of some metadata fields that holds one.

It is no SQL rule because no two engines read the same dates.
"""

from collections.abc import Sequence

import pyarrow as pa

from calve.sql.duck import session
from calve.transforms.contract import stage

VERSION = 1
_FIELDS = (
    *("revised", "revision_date", "last_modified", "modified", "updated", "updated_at", "effective_date", "date"),
    *("date_filed", "decision_date", "decided", "published", "publication_date", "created", "created_at"),
    *("timestamp", "year"),
)
_QUERY = r"""
    SELECT id, list_filter(list_transform(
        list_transform($1::VARCHAR[], lambda key: trim(json_extract_string(metadata, '/' || replace(key, '.', '/')))),
        lambda value: coalesce(
            CASE WHEN regexp_matches(value, '^\d{4}[-/]') THEN CAST(TRY_CAST(value AS TIMESTAMPTZ) AS TIMESTAMP) END,
            CASE WHEN regexp_matches(value, '\d{4}') THEN try_strptime(
                value, ['%Y', '%Y-%m', '%Y%m%d', '%B %d, %Y', '%b %d, %Y', '%b. %d, %Y', '%d %B %Y', '%d %b %Y']
            ) END
        )
    ), lambda moment: moment IS NOT NULL)[1] AS revision_date
    FROM documents
"""


@stage(
    reads=["metadata"], writes={"revision_date": ("timestamp", "When the document was made or last revised, in UTC.")}
)
def revision_date(batch: pa.Table, *, fields: Sequence[str] = _FIELDS) -> pa.Table:
    with session({"documents": batch}) as database:
        return database.sql(_QUERY, params=[list(fields)]).to_arrow_table()
