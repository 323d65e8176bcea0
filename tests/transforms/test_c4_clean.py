import plain_twins
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from text_strategies import batches

from calve.transforms.stages.c4_clean import c4_clean


def clean(texts, **options):
    result = pa.table(c4_clean(pa.table({"text": texts}), **options))
    result.validate(full=True)
    return [tuple(row.values()) for row in result.to_pylist()]


@given(batches, st.booleans(), st.integers(1, 3), st.sampled_from([4, 12, 1000]))
def test_kernel_equals_its_twin(texts, end_punctuation, min_words, max_word_length):
    options = {"end_punctuation": end_punctuation, "min_words": min_words, "max_word_length": max_word_length}
    assert clean(texts, **options) == [plain_twins.c4_clean(text, **options) for text in texts]


def test_each_line_rule():
    lines = [
        "  The tide rose[12] at dawn.[edit]  ",
        "",
        "Too short.",
        "This line just stops",
        "This one trails off...",
        "Please enable JavaScript to go on.",
        "Read our Privacy Policy first.",
        f"A word like {'x' * 1001} is too long.",
        "人人生而自由。",
    ]
    assert clean(["\r\n".join(lines)]) == [("The tide rose at dawn.\n人人生而自由。", 6)]
    assert clean(["This line just stops"], end_punctuation=False) == [("This line just stops", 0)]
