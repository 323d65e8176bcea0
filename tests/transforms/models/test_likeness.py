import pytest
from hypothesis import given
from hypothesis import strategies as st

from calve.transforms.models.likeness import similarity
from calve.transforms.models.sentences import sentences_of


def words(letter, count):
    return " ".join(f"{letter}{n}" for n in range(count))


@pytest.mark.parametrize(
    ("one", "other", "times"),
    [
        (words("a", 50), words("b", 50), 1),
        (words("a", 400), words("b", 400), 4),
        (f"{words('p', 160)} {words('a', 40)}", f"{words('p', 160)} {words('b', 40)}", 25),
        (f"{words('a', 40)} {words('p', 120)}", f"{words('b', 40)} {words('p', 120)}", 16),
        (f"{words('a', 39)} {words('p', 40)} c", f"{words('b', 39)} {words('p', 40)} d", 4),
        (words("a", 400), " ".join(f"a{n}" if n % 20 and n != 399 else "b" for n in range(400)), 1),
    ],
    ids=["unlike", "long", "preamble", "ending", "template", "edited copy"],
)
def test_the_distance_is_scaled_to_a_passage_of_what_is_not_shared(one, other, times):
    assert similarity(one, other, 0.99) == pytest.approx(1 - 0.01 * times) == similarity(other, one, 0.99)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (words("a", 20), words("b", 200)),
        (f"{words('p', 400)} {words('a', 20)}", f"{words('p', 400)} {words('b', 20)}"),
        (words("a", 41), " ".join(f"a{n}" if n % 20 else "b" for n in range(41))),
        ("", "?"),
    ],
    ids=["short", "short behind a preamble", "three changes", "no words"],
)
def test_a_small_difference_is_not_judged(one, other):
    assert similarity(one, other, 1.0) is None
    assert similarity(other, one, 1.0) is None


@given(st.text("ab .。\n!"), st.integers(1, 300))
def test_sentences_are_short_and_hold_all_of_the_text(text, times):
    found = sentences_of(text * times)
    assert all(0 < len(each) <= 400 for each in found)
    assert "".join("".join(found).split()) == "".join(text.split()) * times
