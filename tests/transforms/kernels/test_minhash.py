import hashlib
import random
import re

import numpy as np
import plain_twins
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from text_strategies import batches

from calve.transforms.kernels.minhash import band_hashes
from calve.transforms.stages.near_dedup import near_dedup


def bands(texts, count=14, rows=8, ngram=5, digits=True):
    return band_hashes(pa.array(texts), count, rows, ngram, digits, 1).T.tolist()


@pytest.mark.slow
@given(batches | st.lists(st.text("ab1 \n*-−!=()+≤"), min_size=1), st.integers(1, 5), st.booleans())
def test_kernel_equals_its_twin(texts, ngram, digits):
    drawn = np.frombuffer(hashlib.shake_128(b"calve minhash 1").digest(48), "<u4").tolist()
    multipliers, addends = [value | 1 for value in drawn[0::2]], drawn[1::2]
    expected = [plain_twins.minhash_bands(text, multipliers, addends, 2, ngram, digits) for text in texts]
    assert bands(texts, 3, 2, ngram, digits) == expected


def test_case_accents_punctuation_and_spacing_do_not_count():
    one, other = bands(["Le café, très chaud: est servi!", "le  cafe\u0301 tres\nCHAUD est ser\u00advi"])
    assert one == other


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("12 + 7", "12 - 7", False),
        ("12 * 7", "12 - 7", False),
        ("a*b", "a/b", False),
        ("x < y", "x <= y", False),
        ("x == y", "x != y", False),
        ("if (!done)", "if (done)", False),
        ("is 5", "is -5", False),
        ("(2 + 3) * 4", "2 + (3 * 4)", False),
        ("in (0, 1]", "in [0, 1)", False),
        ("$50", "€50", False),
        ("x ≤ y", "x ≥ y", False),
        ("a && b", "a || b", False),
        ("x+y*2 <= z", "x + y * 2<=z", True),
        ("a well-known fact - or not!", "a well known fact — or not", True),
        ("a **bold** and *slanted* word", "a bold and slanted word", True),
        ("title\n=====\n* one\n> two", "title\n- one\ntwo", True),
        ("| a | b |", "a\tb", True),
    ],
)
def test_operators_count_and_the_setting_of_prose_does_not(one, other, is_same):
    first, second = bands([f"so {one} it is", f"so {other} it is"], ngram=3)
    assert (first == second) == is_same


@pytest.mark.parametrize("pair", [("10!", "10"), ("|x|", "x"), ("f'(2)", "f(2)"), ("i--", "i"), ("1.5", "1-5")])
def test_every_sign_counts_if_asked(pair):
    texts = pa.array([f"so {each} it is" for each in (*pair, " ".join(re.findall(r"\w+|.", pair[0])))])
    one, other, spaced = band_hashes(texts, 14, 8, 3, True, 1, punctuation=True).T.tolist()
    assert one == spaced != other


def test_short_texts_match_only_their_copies():
    texts = ["", "👍", "👎", "C++", "C#", "Sold out", *(f"a b c d {n}" for n in range(300_000))]
    found = band_hashes(pa.array(texts + texts[:7]), 1, 8, 5, True, 1)[0].tolist()
    assert len(set(found)) == len(texts) and found[-7:] == found[:7]


def test_digits_count_only_if_asked():
    texts = ["the fine is 1,200.50 euros a day", "the fine is 7 euros a day"]
    assert len({tuple(each) for each in bands(texts, digits=False)}) == 1
    assert not set.intersection(*map(set, bands(texts, digits=True)))


@pytest.mark.parametrize("shared", [200, 247, 267, 284])
def test_recall_follows_the_lsh_curve(shared):
    generator, pairs = random.Random(shared), 2000
    texts = []
    for _ in range(pairs):
        words = [f"w{generator.getrandbits(40)}" for _ in range(604 - shared)]
        texts += [" ".join(words[:304]), " ".join(words[-304:])]
    found = bands(texts)
    recall = sum(any(map(int.__eq__, one, other)) for one, other in zip(found[::2], found[1::2], strict=True)) / pairs
    assert recall == pytest.approx(1 - (1 - (shared / (600 - shared)) ** 8) ** 14, abs=0.03)


def test_a_threshold_chooses_bands_as_datasketch_does():
    from datasketch import MinHashLSH

    chosen, index = near_dedup(threshold=0.85).signature, MinHashLSH(threshold=0.85, num_perm=112)
    assert (chosen.bands, chosen.rows) == (index.b, index.r) != (14, 8)
