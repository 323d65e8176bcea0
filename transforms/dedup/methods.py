"""What a dedup stage is made of: a signature of each document, and a method that compares the signatures."""

from dataclasses import dataclass

from calve.catalog.storage import StoredPath
from calve.sql.duck import Stored
from calve.tables.columns import Column

REFERENCE_MARK = "@"
"""Goes before the ids of the corpus that a stage runs against, which may be the same as its own documents' ids."""
DUPLICATE_OF, FILTER_REASON = Column("duplicate_of", "string"), Column("filter_reason", "string")
DUPLICATE_IN = Column("duplicate_in", "string", "The other corpus, if that is where the document in duplicate_of is.")


@dataclass(frozen=True)
class MinHash:
    bands: int
    rows: int
    ngram: int
    digits: bool
    seed: int
    version: int = 2
    """Stored signatures are filed under it. Raise it whenever the same text would get another."""


@dataclass(frozen=True)
class Lines:
    """The hashes of a text's lines or paragraphs."""

    paragraphs: bool
    min_words: int
    version: int = 2


@dataclass(frozen=True)
class Wording:
    """A hash of a text without its spacing."""

    version: int = 1


@dataclass(frozen=True)
class Url:
    """The canonical form of a document's URL."""


@dataclass(frozen=True)
class Clusters:
    """Equal signatures, or equal bands, make clusters. The first of each is kept."""

    size_column: str
    min_jaccard: float | None = None
    drop: bool = True


@dataclass(frozen=True)
class Bloom:
    """A document is dropped if Bloom filters have seen one of its bands in an earlier one."""

    false_positive_rate: float
    max_megabytes: float


@dataclass(frozen=True)
class Repeats:
    """Lines that enough documents have are cut out of them."""

    min_documents: int
    min_share: float
    keep_first: bool
    group: str | None


@dataclass(frozen=True)
class Reference:
    """Another corpus at one snapshot, whose valid documents count as seen already."""

    corpus: str
    documents: Stored
    content: Stored
    folder: StoredPath
    follows_main: bool


@dataclass(frozen=True)
class Dedup:
    reason: str
    writes: tuple[Column, ...]
    prefer: str
    signature: MinHash | Lines | Wording | Url | None
    """Without one, documents are compared by `content_id`."""
    method: Clusters | Bloom | Repeats
    against: str | None = None
    reference: Reference | None = None
    """What `against` names. The planner fills it in."""
