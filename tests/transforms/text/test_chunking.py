import pytest
from helpers import prose
from hypothesis import given
from hypothesis import strategies as st
from text_strategies import texts

from calve.transforms.text.chunking import chunks


def tokens(text):
    return len(text.split()) + text.count(".")


@given(texts, st.integers(8, 40), st.sampled_from([None, tokens, lambda text: len(text.encode())]))
def test_chunks_fit_and_lose_only_white_space(text, size, count):
    pieces = list(chunks(text, size, count))
    assert all(piece.strip() and (count or len)(piece) <= size for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


@pytest.mark.parametrize("heading", ["## Two", "Section 2. Terms", "§ 2", "2.1 Terms", r"\section{Two}", "ARTICLE II"])
def test_a_section_beats_a_later_paragraph(heading):
    first, second = f"{prose(1, 2)}\n\n{prose(2, 2)}", f"{heading}\n\n{prose(3, 1)}\n\n{prose(4, 3)}"
    assert list(chunks(f"{first}\n\n{second}", 500)) == [first, second]


def test_weaker_breaks_serve_in_turn():
    assert list(chunks("One two.\n\n    Three. Four five", 24)) == ["One two.", "    Three. Four five"]
    assert list(chunks("It was in Roe v. Wade. Then more came", 30)) == ["It was in Roe v. Wade.", "Then more came"]
    assert list(chunks("一二三四五六。七八九十", 8)) == ["一二三四五六。", "七八九十"]
    assert list(chunks("aaa bbbb " + "c" * 10, 8)) == ["aaa bbbb", "c" * 8, "cc"]
