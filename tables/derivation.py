"""Which corpora of a catalog read which others as a source."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from calve.tables.corpus import CorpusTables, corpus_names, open_corpus
from calve.tables.purged import Keys
from calve.tables.side_tables import all_rows, purged_keys

ANCESTORS = "derives_from"
"""An ingest's definition lists them all, since `gc` may cut a link in the chain."""

SourceRecord = Mapping[str, Any]


def corpus_read(corpus: CorpusTables, source: SourceRecord) -> str | None:
    """The namespace of the table that a source reads, if that is in the corpus's own catalog."""
    is_here = source.get("catalog", corpus.connection.catalog.name) == corpus.connection.catalog.name
    return str(source["table"]).rpartition(".")[0] if "table" in source and is_here else None


def reads_documents(corpus: CorpusTables, source: SourceRecord) -> bool:
    return source.get("table") == f"{corpus_read(corpus, source)}.documents"


def family_of(corpus: CorpusTables) -> list[CorpusTables]:
    """The corpus and all that derive from it, each after those that it reads."""
    names = corpus_names(corpus.connection, must_see_all=True)
    others = [open_corpus(corpus.connection, name) for name in names if name != corpus.name]
    reads = {other.name: _corpora_read(other, ()) for other in others}
    family, seen = [], {corpus.name}

    def visit(parent: CorpusTables) -> None:
        for other in others:
            if parent.name in reads[other.name] and other.name not in seen:
                seen.add(other.name)
                visit(other)
        family.append(parent)

    visit(corpus)
    return family[::-1]


def ancestors_of(corpus: CorpusTables, sources: Iterable[SourceRecord]) -> list[CorpusTables]:
    """The corpora that this one derives from, or will with these `sources`."""
    waiting, found = _corpora_read(corpus, sources), dict[str, CorpusTables]()
    names = set(corpus_names(corpus.connection)) - {corpus.name} if waiting else set()
    while waiting := (waiting & names).difference(found):
        name = waiting.pop()
        found[name] = open_corpus(corpus.connection, name)
        waiting |= _corpora_read(found[name], ())
    return [found[name] for name in sorted(found)]


def inherited_keys(ancestors: Iterable[CorpusTables]) -> Keys:
    return for_other_corpora(frozenset(each for corpus in ancestors for each in purged_keys(corpus)))


def for_other_corpora(keys: Keys) -> Keys:
    """A source's name and its ids mean nothing outside their corpus."""
    return frozenset(each for each in keys if not each.startswith(("source_id:", "id:", "name:")))


def _corpora_read(corpus: CorpusTables, more: Iterable[SourceRecord]) -> set[str]:
    """A run stores its definitions before it reads anything, so this covers unfinished runs."""
    definitions = [json.loads(row["definition"]) for row in all_rows(corpus.definitions)]
    sources = [*more, *(source for each in definitions for source in each.get("sources", ()))]
    listed = {name for each in definitions for name in each.get(ANCESTORS, ())}
    return listed | {name for source in sources if (name := corpus_read(corpus, source))}
