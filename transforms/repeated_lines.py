"""Hashes a text's lines or paragraphs, and cuts out those that the corpus repeats."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.transforms.dedup import Lines
from calve.transforms.kernels.jit import Array
from calve.transforms.kernels.line_hashes import BLANK, TOO_SHORT, line_hashes

_SITES_WORDS = (
    r"(?i)©|\bcopyright (?:\(c\) )?\d{4}|all rights reserved|alle rechte vorbehalten|tous droits réservés"
    r"|derechos reservados|direitos reservados|diritti riservati|все права защищены|版权所有|無断転載"
    r"|\b(?:this|our) (?:web ?)?(?:site|page|newsletter)\b|\b(?:uses?|accept|of) cookies\b"
    r"|\b(?:cookie|privacy) policy\b"
    r"|\b(?:click here|skip to (?:main )?content|back to top|follow us|share (?:this|on)|powered by)\b"
    r"|^\W*(?:log ?in|sign (?:in|up)|subscribe|(?:contact|about) us|terms of (?:use|service)|advertisement)\W*$"
    r"|(?:^|[|·•] )(?:home|about|contact|privacy|terms) [|·•] [\pL &|·•]+$"
)
_TERMS_OR_CODE = r'(?i)\b(?:shall|must|hereby|liable|licen[sc]ed?|permission|ordered)\b|/\*|\*/|<!--|-->|"""|[{}=]'
_LABEL = r"^\s*\pL+(?: [\pL&]+){0,2}\s*$"


class _Units(NamedTuple):
    texts: pa.Array
    rows: Array
    hashes: Array


def distinct_hashes(texts: pa.ChunkedArray, lines: Lines) -> pa.Array:
    units = _units(texts, lines)
    found = pa.table({"row": units.rows, "hash": units.hashes}).filter(units.hashes > TOO_SHORT)
    found = found.group_by(["row", "hash"], use_threads=False).aggregate([]).sort_by([("row", "ascending")])
    return _by_row(found["hash"].combine_chunks(), found["row"].to_numpy(), len(texts))


def cut_repeats(
    batch: pa.Table, lines: Lines, hashes: Array, keepers: pa.Array, reason: str, only_furniture: bool = False
) -> dict[str, Any]:
    """Cuts each unit whose hash is in the sorted `hashes`, unless that hash's keeper is this document."""
    units = _units(batch["text"], lines)
    is_cut = np.zeros(len(units.hashes), np.bool_)
    if len(hashes):
        places = np.searchsorted(hashes, units.hashes).clip(max=len(hashes) - 1)
        listed = np.flatnonzero(hashes[places] == units.hashes)
        is_kept = pc.equal(keepers.take(places[listed]), batch["id"].take(units.rows[listed])).fill_null(False)
        is_cut[listed] = ~is_kept.to_numpy()
        if only_furniture:
            is_repeated = np.zeros_like(is_cut)
            is_repeated[listed] = True
            is_cut &= _furniture(units, is_repeated)

    def total(values: Array) -> Array:
        return np.bincount(units.rows, values, batch.num_rows).astype(np.int64)

    is_blank = units.hashes == BLANK
    stays = ~is_cut & ~_left_over_blanks(units.rows, is_blank, is_cut)
    separator = pa.scalar("\n\n" if lines.paragraphs else "\n", units.texts.type)
    texts = pc.binary_join(_by_row(units.texts.filter(stays), units.rows[stays], batch.num_rows), separator)
    cut, is_empty = total(is_cut), total(stays & ~is_blank) == 0
    return {
        "id": batch["id"],
        "text": pc.if_else((cut > 0) & ~is_empty, texts, None),
        "repeated_lines": cut,
        "repeated_line_chars": total(pc.utf8_length(units.texts).to_numpy() * is_cut),
        "filter_reason": pc.if_else((cut > 0) & is_empty, reason, None),
    }


def _furniture(units: _Units, is_repeated: Array) -> Array:
    """From each end of a text inwards, the repeated lines of a site, and the repeated labels that lie outside them.

    That a line recurs says little: so do a court's holding, a contract's clause, a quiz's answer and a line of code.
    """
    repeated = units.texts.filter(is_repeated)

    def matches(pattern: str) -> Array:
        found = np.zeros_like(is_repeated)
        found[is_repeated] = pc.match_substring_regex(repeated, pattern).to_numpy(zero_copy_only=False)
        return found

    is_sites = matches(_SITES_WORDS) & ~matches(_TERMS_OR_CODE)
    is_wordless = ~pc.match_substring_regex(units.texts, r"[\pL\pN]").to_numpy(zero_copy_only=False)
    is_body = ~(is_sites | matches(_LABEL) | is_wordless)

    def count_before(marks: Array, rows: Array) -> Array:
        """In its own text, up to and with each line."""
        running = np.cumsum(marks)
        starts = np.maximum.accumulate(np.where(np.diff(rows, prepend=-1) != 0, np.arange(len(rows)), 0))
        return np.asarray(running - (running - marks)[starts])

    found = np.zeros_like(is_repeated)
    for way in (slice(None), slice(None, None, -1)):
        rows = units.rows[way]
        at_edge = count_before(is_body[way], rows) == 0
        found[way] |= count_before((is_sites[way] & at_edge)[::-1], rows[::-1])[::-1] > 0
    return np.asarray(found & ~is_wordless)


def _units(texts: pa.ChunkedArray, lines: Lines) -> _Units:
    whole = texts.combine_chunks().fill_null("")
    split = (
        pc.split_pattern_regex(whole, r"\r?\n(?:[ \t\r]*\n)+") if lines.paragraphs else pc.split_pattern(whole, "\n")
    )
    pieces = split.flatten()
    return _Units(pieces, pc.list_parent_indices(split).to_numpy(), line_hashes(pieces, lines.min_words))


def _by_row(values: pa.Array, rows: Array, count: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.searchsorted(rows, np.arange(count + 1)).astype(np.int32), values)


def _left_over_blanks(rows: Array, is_blank: Array, is_cut: Array) -> Array:
    """The blank lines after a cut, where the text has a blank line or its start before that cut."""
    places = np.arange(len(rows))
    is_first = np.diff(rows, prepend=-1) != 0
    last_filled = np.maximum.accumulate(np.where(~is_blank | is_first, places, 0))
    last_uncut = np.maximum.accumulate(np.where(~is_cut | is_first, places, 0))
    return np.asarray(is_blank & is_cut[last_filled] & (is_blank | is_cut)[last_uncut[last_filled]])
