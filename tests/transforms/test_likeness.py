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
        (f"{words('p', 40)} {words('a', 10)}", f"{words('p', 40)} {words('b', 10)}", 25),
        (f"a {words('p', 3)}", f"b {words('p', 3)}", 16),
        (f"a {words('p', 8)} c", f"b {words('p', 8)} d", 25),
        (words("a", 400), " ".join(f"a{n}" if n % 20 and n != 399 else "b" for n in range(400)), 1),
        ("", "?", 1),
    ],
    ids=["unlike", "long", "preamble", "ending", "template", "edited copy", "no words"],
)
def test_the_distance_is_scaled_to_a_passage_of_what_is_not_shared(one, other, times):
    assert similarity(one, other, 0.99) == pytest.approx(1 - 0.01 * times) == similarity(other, one, 0.99)


@given(st.text("ab .。\n!"), st.integers(1, 300))
def test_sentences_are_short_and_hold_all_of_the_text(text, times):
    found = sentences_of(text * times)
    assert all(0 < len(each) <= 400 for each in found)
    assert "".join("".join(found).split()) == "".join(text.split()) * times
