"""A pattern is refused, or else matches in a backtracking engine, here Python's, what it matches in RE2."""

import re
import warnings

import duckdb
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from calve.sql.dialects.portable_regex import may_match_nothing, portable_pattern
from calve.sql.duck import session

_ESCAPES = [r"\d", r"\w", r"\s", r"\W", r"\b", r"\A", r"\z", r"\n", r"\.", r"\-", r"\]", r"\\", r"\1", r"\pL"]
_members = st.lists(st.sampled_from([*"ak0_!~-^[]&é", "-", *_ESCAPES[:4], r"\-", r"\]"]), min_size=1, max_size=4)
_pieces = st.sampled_from([*"ak0 é.^$|()[]{}*+?-,\\", "(?:", "(?", "{2}", "{0,}", "{,2}", "{02}", *_ESCAPES])
_bodies = st.lists(_pieces | _members.map(lambda members: f"[{''.join(members)}]"), max_size=5).map("".join)
patterns = _bodies | _bodies.map("(?i){}".format)
TEXTS = ["", *"aAkK\u212a\u017f0\u0663_`!~-^[]&\\.,{ \n\x0béÉ", "aa", "a\n", "a k", "ka0", "a{,2}", "a{02}", "é0"]


def in_re2(pattern):
    with session({"texts": pa.table({"text": TEXTS})}) as database:
        try:
            return [
                found
                for (found,) in database.execute("SELECT regexp_matches(text, ?) FROM texts", [pattern]).fetchall()
            ]
        except duckdb.Error:
            return None


@settings(max_examples=500)
@given(patterns)
@example(r"[\w-.]")
@example("(?i)[0-_]")
@example("a{02}")
def test_a_portable_pattern_matches_the_same_texts(pattern):
    portable = portable_pattern(pattern)
    if portable is not None and (expected := in_re2(pattern)) is not None:
        # Python spells the end otherwise, and unlike Java it knows {,n}, and will not repeat an anchor.
        spelled = re.sub(
            r"\\.|\[(?:\\.|[^\]\\])*\]|\^",
            lambda m: {r"\z": r"(?:\Z)", r"\A": "(?:^)", "^": "(?:^)"}.get(m[0], m[0]),
            portable,
        )
        with warnings.catch_warnings(action="ignore"):
            assert [re.search(spelled, text) is not None for text in TEXTS] == expected


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@given(patterns | st.text(max_size=8))
@example("a{99999999999999999999}")
@example("(" * 5000 + ")" * 5000)
@example("(((){999}){999}){999}")
@example("[[a]")
def test_any_text_gets_an_answer(pattern):
    assert portable_pattern(pattern) is None or may_match_nothing(pattern) in (True, False)
