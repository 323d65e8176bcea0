"""A document's URL in one spelling, and its host, for rules that group by page or by site."""

from typing import Any

import pyarrow as pa

from calve.tables.columns import Column
from calve.transforms.api.function import stage
from calve.transforms.text import urls

VERSION = 1
CANONICAL_URL = Column("canonical_url", "string", "The URL without scheme, tracking or other marks of the same page.")


@stage(
    reads=["url"],
    writes={
        CANONICAL_URL.name: (CANONICAL_URL.type, CANONICAL_URL.description),
        "domain": ("string", "The URL's host, in lower case and without 'www.'."),
    },
)
def canonical_url(batch: pa.Table) -> dict[str, Any]:
    canonical = list(map(urls.canonical_url, batch["url"].to_pylist()))
    return {"canonical_url": canonical, "domain": [url and urls.host_of(url) for url in canonical]}
