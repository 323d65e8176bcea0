"""Looks each URL up in block lists. The rule `url_filter` decides."""

import importlib.util
import re
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import UsageError
from calve.catalog.storage import file_sha256
from calve.transforms.api.function import Prepared, stage
from calve.transforms.text.measures import Entries, Numbers, entries_in, entries_of, stamp
from calve.transforms.text.urls import canonical_host, canonical_url, host_of

VERSION = 2
_PUBLISHED = {"words": "banned_words.txt", "soft_words": "soft_banned_words.txt", "fragments": "banned_subwords.txt"}
_ARCHIVE = "url_filterblacklists*.tar.gz"
_NOT_WORD = re.compile(r"[^a-z0-9]+")


@dataclass(frozen=True)
class _Lists:
    domains: Numbers
    """Sorted hashes: the published list has millions."""
    urls: frozenset[str | None]
    words: frozenset[str]
    soft_words: frozenset[str]
    fragments: re.Pattern[str]


_loaded: dict[Any, _Lists] = {}


def prepare(
    domains: Entries, urls: Entries, words: Entries, soft_words: Entries, fragments: Entries, fineweb: bool
) -> Prepared:
    counts = [sum(map(len, entries_of(source))) for source in (domains, urls, words, soft_words, fragments)]
    if not fineweb and not any(counts):
        raise UsageError("No list has an entry. Give one, such as `domains: blocked.txt`, or set `fineweb: true`.")
    return Prepared(pins={path.name: file_sha256(path) for path in _published_files().values()} if fineweb else {})


@stage(
    reads=["url"],
    writes={
        "listed_domain": ("string", "The listed domain that the URL's host is, or is under. Otherwise NULL."),
        "is_listed_url": ("boolean", "Whether the URL itself is listed."),
        "listed_url_words": ("long", "Distinct words of the URL that are in the list `words`."),
        "soft_url_words": ("long", "Distinct words of the URL that are in the list `soft_words`."),
        "has_listed_url_fragment": ("boolean", "Whether the URL's letters and digits spell one of `fragments`."),
    },
)
def url_lists(
    batch: pa.Table,
    *,
    domains: Entries = (),
    urls: Entries = (),
    words: Entries = (),
    soft_words: Entries = (),
    fragments: Entries = (),
    fineweb: bool = False,
) -> dict[str, Any] | None:
    batch = batch.filter(batch["url"].is_valid())
    if not batch.num_rows:
        return None
    given = {"domains": domains, "urls": urls, "words": words, "soft_words": soft_words, "fragments": fragments}
    key = (fineweb, *map(stamp, given.values()))
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = _load(given, fineweb)
    lists, addresses = _loaded[key], batch["url"].to_pylist()
    canonical = list(map(canonical_url, addresses))
    parts = [_NOT_WORD.split(address.lower()) for address in addresses]
    return {
        "id": batch["id"],
        "listed_domain": _listed_domains([host_of(url or "") for url in canonical], lists.domains),
        "is_listed_url": [url in lists.urls for url in canonical],
        "listed_url_words": [len(lists.words.intersection(each)) for each in parts],
        "soft_url_words": [len(lists.soft_words.intersection(each)) for each in parts],
        "has_listed_url_fragment": [lists.fragments.search("".join(each)) is not None for each in parts],
    }


def _listed_domains(hosts: list[str], listed: Numbers) -> list[str | None]:
    from calve.transforms.kernels.tallies import text_hashes

    found: list[str | None] = [None] * len(hosts)
    under = [(at, host.split(".", cut)[-1]) for at, host in enumerate(hosts) for cut in range(host.count(".") + 1)]
    if len(listed):
        hashes = text_hashes(pa.array([domain for _, domain in under], pa.string()))
        for place in np.flatnonzero(listed.take(np.searchsorted(listed, hashes), mode="clip") == hashes):
            found[under[place][0]] = under[place][1] or None
    return found


def _load(given: dict[str, Entries], fineweb: bool) -> _Lists:
    from calve.transforms.kernels.tallies import text_hashes

    def entries(name: str) -> Iterator[pa.Array]:
        yield from entries_of(given[name])
        if fineweb and name in _PUBLISHED:
            yield from entries_of(_published_files()[name])
        elif fineweb:
            with tarfile.open(_published_files()["archive"], "r|gz") as archive:
                yield from entries_in(next(archive.extractfile(member) for member in archive if member.name == name))

    def bare(name: str) -> frozenset[str]:
        return frozenset(_NOT_WORD.sub("", entry.lower()) for entry in _each(entries(name))) - {""}

    domains = np.sort(np.concatenate([np.empty(0, np.uint64), *map(text_hashes, map(_hosts, entries("domains")))]))
    urls = frozenset(map(canonical_url, _each(entries("urls")))) - {None}
    fragments = re.compile("|".join(sorted(bare("fragments"))) or "(?!)")
    return _Lists(domains, urls, bare("words"), bare("soft_words"), fragments)


def _each(arrays: Iterable[pa.Array]) -> Iterator[str]:
    return (entry for array in arrays for entry in array.to_pylist())


def _hosts(entries: pa.Array) -> pa.Array:
    """Lists also come as hosts files, with wildcards, with comments and with schemes."""
    is_odd = pc.match_substring_regex(entries, r"[^a-z0-9._-]|^(?:www)?\.|\.$")
    tidy = [
        re.sub(r"^((0\.0\.0\.0|127\.0\.0\.1)\s+|\w+://|\*?\.)|/$|\s+#.*", "", entry.lower())
        for entry in entries.filter(is_odd).to_pylist()
    ]
    hosts = pa.array([canonical_host(entry) or entry for entry in tidy], entries.type)
    return pa.concat_arrays([entries.filter(pc.invert(is_odd)), hosts])


def _published_files() -> dict[str, Path]:
    # Found without importing the package, of which only the lists are wanted.
    package = importlib.util.find_spec("datatrove")
    folder = Path(package.origin).parent / "assets" if package and package.origin else None
    archives = sorted(folder.glob(_ARCHIVE)) if folder else []
    if folder is None or not archives:
        raise UsageError(
            "FineWeb's URL lists come with the datatrove package. In calve's folder, run: pip install \".[fineweb]\""
        )
    return {"archive": archives[-1]} | {name: folder / file for name, file in _PUBLISHED.items()}
